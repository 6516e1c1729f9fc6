foreach file : ['_ringprof_launch.py', 'sitecustomize.py']
  python_targets += fs.copyfile(
    file,
    install: true,
    install_dir: python_package_dir / '_launch',
    install_tag: 'python-runtime',
  )
endforeach
