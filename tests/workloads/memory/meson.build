# Hosts for memory telemetry and jemalloc's profiler.
keeper_lib = static_library('keeper', 'keeper.c', pic: true, kwargs: plain_workload)
executable('keeper', link_whole: keeper_lib, kwargs: plain_workload)
shared_module('plugin', 'plugin.c', kwargs: plain_workload)

static_jemalloc = cc.find_library('jemalloc_pic', static: true, required: false)
if static_jemalloc.found()
  executable(
    'keeper-with-jemalloc',
    link_whole: keeper_lib,
    link_args: ['-Wl,--exclude-libs,ALL', '-lm'],
    kwargs: plain_workload + {'dependencies': [threads_dep, static_jemalloc]},
  )
endif
executable('made-readings', 'made_readings.c', dependencies: exporter_dep)
