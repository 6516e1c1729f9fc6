exporter_sources += files(
  'copies.c',
  'filter.c',
  'inputs.c',
  'names.c',
  'pusher.c',
  'replay.c',
  'seen.c',
  'snapshots.c',
  'walk.c',
)
