# One extension for each minor version of Ruby. It finds Ruby's functions in the process, so it
# serves any build of that version.
if get_option('python_wheel')
  subdir_done()
endif

ruby_folder = get_option('libdir') / 'ringprof/ruby'
ruby_sources = files(
  'extension.c',
  'fiber_tags.c',
  'frames.c',
  'gc_watch.c',
  'guard.c',
  'names.c',
  'thread_names.c',
  'vm.c',
  'walk.c',
)
wants_ruby_on_path = get_option('exporter') and not (meson.is_cross_build() or meson.is_subproject())
ruby_versions = []

foreach name : get_option('rubies')
  is_optional = name == 'auto'
  ruby = find_program(is_optional ? 'ruby' : name, required: not is_optional)
  if not ruby.found() or (is_optional and not wants_ruby_on_path)
    continue
  endif
  facts = run_command(
    ruby,
    '--disable=rubyopt',
    '-rrbconfig',
    '-e', 'puts RbConfig::CONFIG.values_at(*%w[MAJOR MINOR rubyhdrdir rubyarchhdrdir])',
    check: true,
  ).stdout().split('\n')
  version = facts[0] + '.' + facts[1]

  if version.version_compare('< 3.1') or not import('fs').exists(facts[2] / 'ruby.h')
    problem = '@0@ must be Ruby 3.1 or later, with its headers (on Debian: ruby-dev)'.format(
      ruby.full_path(),
    )
    assert(is_optional, problem)
    message('No Ruby frames: ' + problem)
    continue
  endif
  # A newer one is built for only when it is named, and then says that it can't be read.
  if version in ruby_versions or (is_optional and version.version_compare('> 4.0'))
    continue
  endif
  ruby_versions += version
  extension = 'ringprof_' + version.underscorify()
  shared_module(
    extension,
    ruby_sources,
    name_prefix: '',
    c_args: [
      '-DEXTENSION_INIT=Init_' + extension,
      '-isystem' + facts[2],
      '-isystem' + facts[3],
      '-fno-plt',
    ],
    include_directories: root_include,
    implicit_include_directories: false,
    link_with: collector_lib,
    dependencies: threads_dep,
    gnu_symbol_visibility: 'hidden',
    link_args: ['-Wl,-z,now', '-Wl,-z,nodelete'],
    # Most of the time goes to Ruby's headers. clang-tidy needs one version built file by file.
    override_options: ruby_versions.length() > 1 ? ['unity=on', 'unity_size=16'] : [],
    install: true,
    install_dir: ruby_folder,
    install_rpath: '$ORIGIN/../..',
  )
endforeach

# Without any extension, it still tells a Ruby program why it shows native frames only.
import('fs').copyfile('ringprof_boot.rb', install: true, install_dir: ruby_folder)
subdir('shadow')
