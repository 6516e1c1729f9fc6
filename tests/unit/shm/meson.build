# The writer is compiled again here, with the points at which tests interrupt it.
shm_tests = executable(
  'test-shm',
  files(
    'ring.c',
    'test_damage.c',
    'test_file.c',
    'test_interrupted.c',
    'test_lanes.c',
    'test_own_memory.c',
    'test_profile_types.c',
    'test_restart.c',
  ),
  shm_writer_sources,
  c_args: '-DWRITER_TEST_POINTS',
  dependencies: [shm_dep, criterion_dep],
)
test('shm', shm_tests, suite: 'unit', timeout: 180)
