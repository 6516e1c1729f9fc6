ship_tests = executable(
  'test-ship',
  files('server.c', 'test_policy.c', 'test_shipper.c'),
  dependencies: [exporter_dep, criterion_dep],
  export_dynamic: true, # so that libcurl finds the tests' getaddrinfo
)
test('ship', ship_tests, suite: 'unit', timeout: 180)
