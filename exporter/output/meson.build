exporter_sources += files(
  'hints.c',
  'publisher.c',
)
