# The wheel holds only what is tagged python-runtime. These copies put the collector and the programs
# inside the package, where each finds the others.
wheel_files = [
  ['lib', 'libringprof.so.0', collector_lib],
  ['lib', 'libringprof-heap.so.0', heap_hooks_lib],
  ['bin', 'ringprof', ringprof_program],
  ['bin', 'ringprof-exporter', exporter_program],
]
foreach file : wheel_files
  custom_target(
    'wheel-' + file[1],
    input: file[2],
    output: file[1],
    command: ['cp', '@INPUT@', '@OUTPUT@'],
    install: true,
    install_dir: python_package_dir / file[0],
    install_tag: 'python-runtime',
  )
endforeach
