exporter_sources += files(
  'capture_writer.c',
  'heap_coverage.c',
  'recorder.c',
)
