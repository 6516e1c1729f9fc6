# Man pages and shell completion are made by asking the programs, which a cross build can't run.
if meson.is_cross_build() or get_option('python_wheel')
  subdir_done()
endif

bash_folder = get_option('datadir') / 'bash-completion/completions'
fish_folder = get_option('datadir') / 'fish/vendor_completions.d'
manual_folders = {
  'ringprof.1': get_option('mandir') / 'man1',
  'ringprof-exporter.1': get_option('mandir') / 'man1',
  'ringprof.3': get_option('mandir') / 'man3',
  'ringprof.bash': bash_folder,
  '_ringprof': get_option('datadir') / 'zsh/site-functions',
  'ringprof.fish': fish_folder,
  'ringprof-exporter.fish': fish_folder,
}
manual_files = []
manual_install_dirs = []
foreach file, folder : manual_folders
  manual_files += file
  manual_install_dirs += folder
endforeach

custom_target(
  'manual',
  input: [
    ringprof_program,
    exporter_program,
    executable('print-settings', 'print_settings.c', dependencies: shm_dep),
    files('../../collector/ringprof.h'),
  ],
  output: manual_files,
  command: [
    find_program('python3'),
    '-B', files('generate.py'),
    meson.project_version(),
    '@INPUT@',
    '@OUTDIR@',
  ],
  depend_files: ['completions.py', 'help_text.py', 'man_pages.py'],
  env: {'ASAN_OPTIONS': 'detect_leaks=0'}, # the leak check needs ptrace, which builders may deny
  install: true,
  install_dir: manual_install_dirs,
  install_tag: 'man',
)
# Bash loads the file that bears the command's name.
install_symlink(
  'ringprof-exporter.bash',
  pointing_to: 'ringprof.bash',
  install_dir: bash_folder,
  install_tag: 'man',
)
