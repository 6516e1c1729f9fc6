project(
  'ringprof',
  'c',
  version: '0.1.0',
  meson_version: '>= 1.0',
  default_options: ['buildtype=debugoptimized', 'c_std=gnu11', 'cpp_std=gnu++17', 'warning_level=2'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DRINGPROF_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wmissing-prototypes',
    '-Wformat=2',
    '-Wno-format-nonliteral',
    '-Wvla',
  ),
  language: 'c',
)

# Includes name their folder: "shm/ring/layout.h".
root_include = include_directories('.')
threads_dep = dependency('threads')
# libringprof.a is made from machine code, whatever a parent project asks for.
host_code_options = ['b_lto=false']

subdir('shm')
subdir('collector')
subdir('collector/bindings/ruby')

# An image whose rings a sidecar reads needs nothing more.
if not get_option('exporter')
  if get_option('tests').enabled()
    subdir('tests/workloads/platforms')
  endif
  subdir_done()
endif

subdir('proto')
subdir('exporter')
subdir('tools')
subdir('collector/bindings/python')

criterion_dep = dependency('criterion', required: get_option('tests').disable_auto_if(meson.is_subproject()))
if criterion_dep.found()
  subdir('tests')
endif
