executable('scripted-host', 'scripted_host.c', shm_writer_sources, kwargs: plain_workload)
executable('made-capture', 'made_capture.c', dependencies: exporter_dep)
executable('made-trace', 'made_trace.c', dependencies: exporter_dep)
executable(
  'staller',
  'staller.c',
  include_directories: root_include,
  dependencies: [collector_dep, threads_dep],
  override_options: ['optimization=0', 'debug=true'],
)
executable(
  'hoarder',
  'hoarder.c',
  include_directories: root_include,
  dependencies: collector_dep,
  override_options: ['optimization=0', 'debug=true'],
)

# Two releases of a program and its plugin, each with and without a build id.
foreach release : ['old', 'new']
  foreach build_id : ['sha1', 'none']
    variant = release + '-' + build_id
    options = {'c_args': '-DRELEASE=' + release, 'link_args': '-Wl,--build-id=' + build_id}
    executable(
      'plugin-host-' + variant,
      'plugin_host.c',
      'plugin.c',
      dependencies: cc.find_library('dl', required: false),
      include_directories: root_include,
      override_options: plain_workload['override_options'],
      kwargs: options,
    )
    shared_module('plugin-' + variant, 'plugin.c', kwargs: plain_workload + options)
  endforeach
endforeach
