collector_tests = executable(
  'test-collector',
  files('test_interrupted_call.c', '../../../collector/sampling/interrupted_call.c'),
  files('test_lock.c', '../../../collector/base/lock.c'),
  files('test_tag_set.c', 'test_unwind_epilogue.c', 'test_unwind_garbage.c', 'test_unwind_rules.c'),
  dependencies: [unwinder_dep, criterion_dep, threads_dep, dependency('libdw')],
)
test('collector', collector_tests, suite: 'unit', timeout: 180)
