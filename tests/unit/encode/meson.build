encode_tests = executable(
  'test-encode',
  files('builder.c', 'test_files.c', 'test_pprof.c', 'test_profile.c', 'test_push.c'),
  dependencies: [exporter_dep, criterion_dep],
)
test('encode', encode_tests, suite: 'unit', timeout: 180)
