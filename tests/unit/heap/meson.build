heap_tests = executable(
  'test-heap',
  files('test_estimate.c', 'test_live.c'),
  files(
    '../../../collector/base/lock.c',
    '../../../collector/base/process.c',
    '../../../collector/heap/estimate.c',
    '../../../collector/heap/live.c',
    '../../../collector/heap/sites.c',
  ),
  dependencies: [unwinder_dep, criterion_dep, cc.find_library('m')],
)
test('heap', heap_tests, suite: 'unit', timeout: 180)
