test(
  'pipeline',
  executable(
    'test-pipeline',
    files(
      'fixture.c',
      'test_accounting.c',
      'test_alloc_totals.c',
      'test_files.c',
      'test_host_call.c',
      'test_labels.c',
      'test_log.c',
      'test_ring_folder.c',
      'test_run_journal.c',
      'test_types.c',
      'test_window.c',
    ),
    c_args: '-DFIXTURES="' + meson.current_source_dir() + '"',
    dependencies: [exporter_dep, criterion_dep],
    link_args: '-Wl,--build-id=0x0123456789abcdef',
  ),
  suite: 'unit',
  timeout: 300,
)
