exporter_sources += files(
  'copies.c',
  'names.c',
  'pusher.c',
  'replay.c',
)
