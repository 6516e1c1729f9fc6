# The tables of options are read by a program that is built here, which a cross build can't run.
if meson.is_cross_build() or get_option('python_wheel')
  subdir_done()
endif

bash_folder = get_option('datadir') / 'bash-completion/completions'
fish_folder = get_option('datadir') / 'fish/vendor_completions.d'
zsh_folder = get_option('datadir') / 'zsh/site-functions'
man_pages = ['ringprof.1', 'ringprof-exporter.1', 'ringprof.3']

manual_files = custom_target(
  'manual',
  input: [
    executable('print-commands', 'print_commands.c', dependencies: commands_dep),
    files('../../collector/ringprof.h'),
  ],
  # The scdoc sources come first, in the order of man_pages.
  output: [
    'ringprof.1.scd',
    'ringprof-exporter.1.scd',
    'ringprof.3.scd',
    'ringprof.bash',
    '_ringprof',
    'ringprof.fish',
    'ringprof-exporter.fish',
  ],
  command: [
    find_program('python3'),
    '-B', files('generate.py'),
    meson.project_version(),
    '@INPUT@',
    '@OUTDIR@',
  ],
  depend_files: [
    'commands.py',
    'completions.py',
    'man_pages.py',
    'ringprof.1.scd.in',
    'ringprof-exporter.1.scd.in',
    'ringprof.3.scd.in',
  ],
  env: {'ASAN_OPTIONS': 'detect_leaks=0'}, # the leak check needs ptrace, which builders may deny
  install: true,
  install_dir: [false, false, false, bash_folder, zsh_folder, fish_folder, fish_folder],
  install_tag: 'man',
)
# Bash loads the file that has the command's name.
install_symlink(
  'ringprof-exporter.bash',
  pointing_to: 'ringprof.bash',
  install_dir: bash_folder,
  install_tag: 'man',
)

scdoc = find_program('scdoc', required: false)
if not scdoc.found()
  subdir_done()
endif
foreach index : range(man_pages.length())
  page = man_pages[index]
  custom_target(
    page,
    input: manual_files[index],
    output: page,
    command: scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[1],
    install_tag: 'man',
  )
endforeach
