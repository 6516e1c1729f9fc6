# Programs for the end-to-end tests. They play users' programs, so they are built without a
# sanitizer, unless they link the library, which may have one.
plain_workload = {
  'include_directories': root_include,
  'dependencies': threads_dep,
  'override_options': ['b_sanitize=none', 'optimization=2', 'debug=true'],
}

# For `ringprof run`.
executable('burn', 'burn.c', kwargs: plain_workload)
executable('burn-static', 'burn.c', link_args: '-static', kwargs: plain_workload)
executable('burn-static-pie', 'burn.c', link_args: '-static-pie', kwargs: plain_workload)
executable(
  'burn-asan',
  'burn.c',
  include_directories: root_include,
  c_args: '-fsanitize=address',
  link_args: '-fsanitize=address',
)
executable('deny_call', 'deny_call.c', kwargs: plain_workload)
executable('packaged', 'packaged.c', kwargs: plain_workload)
executable('signal_echo', 'signal_echo.c', kwargs: plain_workload)

# For the collector.
subdir('hosts')
subdir('python')
subdir('heap')
subdir('memory')
subdir('wall')
subdir('linking')
subdir('limits')

# For the exporter.
subdir('exporter')
executable('push-shapes', 'push_shapes.c', dependencies: exporter_dep)

executable('made-profile', 'made_profile.c', dependencies: exporter_dep)

# For the Ruby binding.
subdir('ruby')

# For both sides together.
subdir('combinations')
subdir('spans')
