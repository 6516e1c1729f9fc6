ship_tests = executable(
  'test-ship',
  files('server.c', 'test_policy.c', 'test_schedule.c', 'test_shipper.c', 'test_spool.c'),
  c_args: '-DSPOOL_FIXTURE="' + meson.current_source_dir() / 'spool-v1.window"',
  dependencies: [exporter_dep, criterion_dep],
  export_dynamic: true, # so that libcurl finds the tests' getaddrinfo
)
test('ship', ship_tests, suite: 'unit', timeout: 180)
