# Hosts that exercise the collector. Like Debian's programs, they have no frame pointers.
host_args = ['-fomit-frame-pointer', '-U_FORTIFY_SOURCE']
# Lazy binding needs kilobytes of stack, and these programs keep their stacks nearly full.
host_link_args = ['-Wl,-z,now']

foreach name : [
  'family',
  'gaps',
  'high_rate',
  'interrupts',
  'late_loader',
  'masks',
  'modes',
  'observant',
  'own_malloc',
  'rights',
  'sandbox',
  'shares',
  'signals',
  'stacks',
  'unprofiled',
]
  executable(
    name,
    name + '.c',
    c_args: [host_args, '-I' + meson.project_source_root() / 'collector'],
    link_args: host_link_args,
    kwargs: plain_workload,
  )
endforeach
# It calls functions that the library does not export.
executable(
  'hastens',
  'hastens.c',
  objects: collector_lib.extract_all_objects(recursive: false),
  dependencies: [unwinder_dep, threads_dep],
)
executable(
  'static-worker',
  'unprofiled.c',
  c_args: ['-DIS_STATIC', '-I' + meson.project_source_root() / 'collector'],
  link_args: '-static',
  kwargs: plain_workload,
)
executable(
  'shares-with-frame-pointers',
  'shares.c',
  c_args: ['-fno-omit-frame-pointer', '-mno-omit-leaf-frame-pointer', '-fno-asynchronous-unwind-tables'],
  kwargs: plain_workload,
)

shared_module('waiting_plugin', 'waiting_plugin.c', kwargs: plain_workload)
executable('plugins', 'plugins.c', c_args: host_args, build_rpath: '$ORIGIN', kwargs: plain_workload)
foreach name, frame_bytes : {'alpha': 512, 'omega': 2048}
  foreach suffix, build_id : {'': 'sha1', '-no-id': 'none'}
    shared_module(
      name + suffix,
      'plugin.c',
      c_args: [host_args, '-DPLUGIN_FUNCTION=@0@_work'.format(name), '-DFRAME_BYTES=@0@'.format(frame_bytes)],
      link_args: '-Wl,--build-id=' + build_id,
      kwargs: plain_workload,
    )
  endforeach
endforeach

foreach name, source : {'embedded': 'embedded.c', 'exceptions': 'exceptions.cc', 'interpreted': 'interpreted.c', 'tagged': 'tagged.c'}
  executable(
    name,
    source,
    c_args: host_args,
    include_directories: root_include,
    dependencies: [collector_dep, threads_dep],
    override_options: ['optimization=2', 'debug=true'],
  )
endforeach

shared_module(
  'unwind-oracle',
  'unwind_oracle.c',
  # libgcc first, or libunwind's exception runtime would replace the host's.
  link_args: ['-Wl,--push-state,--no-as-needed', '-lgcc_s', '-Wl,--pop-state'],
  dependencies: [unwinder_dep, dependency('libunwind')],
)
