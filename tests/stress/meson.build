# tests/integration/collector/test_stress.py makes the short run; docs/guarantees.md shows a long
# one.
executable(
  'stress',
  'stress.cc',
  include_directories: root_include,
  dependencies: [collector_dep, threads_dep],
)
