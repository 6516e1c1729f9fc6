exporter_sources += files(
  'filter.c',
  'inputs.c',
  'names.c',
  'pusher.c',
  'replay.c',
  'seen.c',
  'snapshots.c',
  'walk.c',
)
