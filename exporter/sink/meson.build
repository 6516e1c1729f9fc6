exporter_sources += files(
  'capture_writer.c',
  'heap_coverage.c',
  'import_sink.c',
  'recorder.c',
  'span_list.c',
  'tallies.c',
)
