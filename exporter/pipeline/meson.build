exporter_sources += files(
  'allocator_frames.c',
  'drain_stage.c',
  'live.c',
  'live_errands.c',
  'live_view.c',
  'naming.c',
  'output_stage.c',
  'run_journal.c',
  'service.c',
  'service_flush.c',
  'store.c',
  'window_clock.c',
)
