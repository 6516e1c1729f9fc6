import('fs').copyfile('rbconfig.rb', install: true, install_dir: ruby_folder / 'shadow')
