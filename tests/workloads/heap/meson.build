# Hosts that exercise the heap sampler.
heap_host = plain_workload + {'c_args': host_args, 'link_args': host_link_args}

executable('entry_points', 'entry_points.c', kwargs: heap_host + {'link_args': '-lm'})
executable('loader', 'loader.c', kwargs: heap_host)
early_lib = shared_library('early', 'early.c', kwargs: heap_host)
executable('lives', 'lives.c', link_with: early_lib, kwargs: heap_host)

operators_lib = static_library(
  'operators',
  'operators.cc',
  cpp_args: '-fsized-deallocation',
  pic: true,
  kwargs: plain_workload,
)
executable('operators', link_whole: operators_lib, kwargs: plain_workload)
shared_module('operators-plugin', link_whole: operators_lib, kwargs: plain_workload)
shared_module(
  'operators-static-plugin',
  link_whole: operators_lib,
  link_args: '-static-libstdc++',
  kwargs: plain_workload,
)

heap_embedder = {'include_directories': root_include, 'dependencies': [collector_dep, threads_dep]}
reporter_lib = static_library('reporter', 'reporter.c', pic: true, kwargs: heap_embedder)
executable('reporter', link_whole: reporter_lib, kwargs: heap_embedder)
executable('reporter-hooked', link_whole: reporter_lib, link_with: heap_hooks_lib, kwargs: heap_embedder)
shared_module('reporter-plugin', link_whole: reporter_lib, kwargs: heap_embedder)

executable(
  'own_malloc',
  'own_malloc.c',
  c_args: [host_args, '-fno-builtin'],
  link_args: host_link_args,
  link_with: early_lib,
  kwargs: plain_workload,
)
