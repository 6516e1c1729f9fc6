linkage_lib = static_library(
  'linkage',
  'linkage.c',
  'no_static_libc.c',
  c_args: collector_args,
  dependencies: collector_deps,
  gnu_symbol_visibility: 'hidden',
  pic: true,
  override_options: host_code_options,
)

collector_archive = custom_target(
  'libringprof.a',
  input: [
    collector_lib.extract_all_objects(recursive: false),
    linkage_lib.extract_all_objects(recursive: false),
    unwinder_lib,
    shm_lib,
  ],
  output: 'libringprof.a',
  command: [
    find_program('make-archive'),
    '@OUTPUT@',
    '@INPUT@',
    '--',
    cc.cmd_array(),
    get_option('c_args'),
  ],
  depend_files: ['forward.h', 'one_object.ld'],
  install: true,
  install_dir: get_option('libdir'),
)

# -u takes the collector in even if the program makes no call to it. -z now: no lazy binding in a
# handler.
static_link_args = ['-Wl,-u,ringprof_start', '-Wl,-z,now', '-pthread', '-ldl']

collector_static_dep = declare_dependency(
  link_with: collector_archive,
  link_args: static_link_args,
  include_directories: '..',
)
meson.override_dependency('ringprof', collector_static_dep, static: true)
meson.override_dependency('ringprof-static', collector_static_dep)

# With both libraries in one folder, -lringprof means the shared one, even after --static.
import('pkgconfig').generate(
  name: 'ringprof-static',
  description: 'A continuous profiler: the collector, linked into the program',
  libraries: ['-L${libdir}', '-l:libringprof.a'] + static_link_args,
)
