# The hosts that tests/integration/platforms runs, in a build of the collector alone.
portable = {
  'include_directories': [root_include, include_directories('../../../collector')],
  'c_args': ['-fomit-frame-pointer', '-U_FORTIFY_SOURCE'],
  'build_rpath': '$ORIGIN',
  'link_args': ['-Wl,-z,now', meson.get_external_property('workload_link_args', [])],
}
libc_deps = [threads_dep, cc.find_library('dl', required: false), cc.find_library('rt', required: false)]

foreach source : [
  '../hosts/family.c',
  '../hosts/interrupts.c',
  '../hosts/late_loader.c',
  '../hosts/masks.c',
  '../hosts/plugins.c',
  '../hosts/shares.c',
  '../hosts/signals.c',
  '../hosts/stacks.c',
  'libc_calls.c',
]
  executable(import('fs').stem(source), source, dependencies: libc_deps, kwargs: portable)
endforeach
executable(
  'entry_points',
  '../heap/entry_points.c',
  dependencies: [libc_deps, cc.find_library('m')],
  kwargs: portable,
)
# Without optimization, frames are found through the frame pointer, which /proc does not show for a
# blocked thread.
executable(
  'waits',
  '../wall/waits.c',
  dependencies: [collector_dep, libc_deps],
  kwargs: portable + {'c_args': ['-O0', '-U_FORTIFY_SOURCE']},
)
executable('embedded', '../hosts/embedded.c', dependencies: [collector_static_dep, libc_deps], kwargs: portable)

foreach name, frame_bytes : {'alpha': 512, 'omega': 2048}
  foreach suffix, build_id : {'': 'sha1', '-no-id': 'none'}
    shared_module(
      name + suffix,
      '../hosts/plugin.c',
      include_directories: root_include,
      c_args: [
        portable['c_args'],
        '-DPLUGIN_FUNCTION=@0@_work'.format(name),
        '-DFRAME_BYTES=@0@'.format(frame_bytes),
      ],
      link_args: '-Wl,--build-id=' + build_id,
    )
  endforeach
endforeach

if add_languages('cpp', native: false, required: false)
  executable('stress', '../../stress/stress.cc', dependencies: [collector_dep, libc_deps], kwargs: portable)
endif
