exporter_sources += files(
  'copies.c',
  'filter.c',
  'inputs.c',
  'inuse_coverage.c',
  'names.c',
  'pusher.c',
  'replay.c',
  'seen.c',
  'snapshots.c',
  'walk.c',
)
