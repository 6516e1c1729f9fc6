executable(
  'timed',
  'timed.c',
  include_directories: root_include,
  dependencies: [collector_dep, threads_dep],
  override_options: ['optimization=2', 'debug=true'],
)

executable(
  'counted',
  'counted.c',
  include_directories: root_include,
  dependencies: [collector_dep, threads_dep],
  override_options: ['optimization=2', 'debug=true'],
)
