executable(
  'near_limits',
  'near_limits.c',
  dependencies: [threads_dep, cc.find_library('rt', required: false)],
  include_directories: root_include,
  override_options: plain_workload['override_options'],
)
