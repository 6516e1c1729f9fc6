# The project that ../python_wheel.py gives meson-python. It compiles nothing: the folder ringprof/
# holds the files of a finished build, which may have extensions for several Pythons.
project('ringprof', version: files('VERSION'))

install_subdir(
  'ringprof',
  install_dir: import('python').find_installation(pure: false).get_install_dir(),
  install_tag: 'python-runtime',
)
