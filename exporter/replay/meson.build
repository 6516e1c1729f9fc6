exporter_sources += files(
  'contents.c',
  'names.c',
  'pusher.c',
  'replay.c',
  'replay_windows.c',
)
