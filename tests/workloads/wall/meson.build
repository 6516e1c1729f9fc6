wall_builds = {
  'O0': ['-O0', '-U_FORTIFY_SOURCE'],
  'O2': ['-fomit-frame-pointer'],
  'O2-frame-pointers': ['-fno-omit-frame-pointer'],
}

# A separate library, since the unwinder leaves its own module out of stacks.
frames_checker = shared_library(
  'frames-checker',
  'frames_checker.c',
  dependencies: [unwinder_dep, threads_dep],
)

foreach build, flags : wall_builds
  options = {
    'c_args': flags,
    'include_directories': root_include,
    'override_options': ['optimization=2', 'debug=true'],
  }
  executable('waits-' + build, 'waits.c', dependencies: [collector_dep, threads_dep], kwargs: options)
  executable('frames-' + build, 'frames.c', link_with: frames_checker, dependencies: threads_dep, kwargs: options)
endforeach

executable('interruptions', 'interruptions.c', kwargs: plain_workload)

# Not optimized, so that each function keeps its frame.
foreach name, source : {'c': 'pools.c', 'cpp': 'pools.cc'}
  executable('pools-' + name, source, dependencies: threads_dep, override_options: ['optimization=0', 'debug=true'])
endforeach
foreach name, source : {'stalled': 'stalled.c', 'namespaces': 'namespaces.cc'}
  executable(name, source, dependencies: threads_dep, override_options: ['optimization=0', 'debug=true'])
endforeach

executable(
  'moments',
  'moments.c',
  include_directories: root_include,
  dependencies: [collector_dep, threads_dep],
  override_options: ['optimization=2', 'debug=true'],
)
