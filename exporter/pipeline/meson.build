exporter_sources += files(
  'drain_stage.c',
  'naming.c',
  'output_stage.c',
  'service.c',
  'window_clock.c',
)
