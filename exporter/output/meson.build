exporter_sources += files(
  'hints.c',
)
