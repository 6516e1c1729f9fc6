# The build folder holds the whole package too, so that it can be imported from there.
foreach file : [
  '__init__.py',
  '_command.py',
  '_decorator.py',
  '_native.pyi',
  '_requests.py',
  '_routes.py',
  '_sdk.py',
  '_session.py',
  '_threads.py',
  'asgi.py',
  'otel.py',
  'py.typed',
  'wsgi.py',
]
  python_targets += fs.copyfile(
    file,
    install: true,
    install_dir: python_package_dir,
    install_tag: 'python-runtime',
  )
endforeach
subdir('_launch')

foreach suffix, include_dirs : python_builds
  include_args = []
  foreach folder : include_dirs
    include_args += ['-isystem', folder]
  endforeach
  python_targets += shared_module(
    '_native' + suffix.substring(0, -3),
    python_sources,
    name_prefix: '',
    # The interpreter's stack is read whole, a sanitizer's red zones included.
    c_args: include_args + ['-DNDEBUG', '-fno-strict-aliasing', '-fno-sanitize=address'],
    include_directories: root_include,
    dependencies: threads_dep,
    link_with: collector_lib,
    link_args: '-Wl,-z,now', # no lazy binding in a handler
    gnu_symbol_visibility: 'hidden',
    # Python.h takes most of the time. The first stays in pieces, for clang-tidy.
    override_options: suffix == python_first_suffix ? [] : ['unity=on', 'unity_size=99'],
    install: true,
    install_dir: python_package_dir,
    install_rpath: python_rpath,
    install_tag: 'python-runtime',
  )
endforeach
