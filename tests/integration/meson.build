# Prefer Debian's own interpreter, which its pytest and protobuf packages are installed for.
python = find_program('/usr/bin/python3', 'python3')

integration_env = environment({
  'RINGPROF_TEST_BUILD': meson.project_build_root(),
  'PYTHONDONTWRITEBYTECODE': '1',
})
if get_option('b_sanitize').contains('address')
  asan_runtime = run_command(cc.cmd_array(), '-print-file-name=libasan.so', check: true)
  integration_env.set('RINGPROF_TEST_ASAN_RUNTIME', asan_runtime.stdout().strip())
endif

# One test for each file. A new file is found at the next `meson setup --reconfigure`, which
# tools/test always does.
integration_files = run_command(
  python,
  '-c', 'import glob, sys; print(*sorted(glob.glob("*/test_*.py", root_dir=sys.argv[1])))',
  meson.current_source_dir(),
  check: true,
).stdout().split()

# These take longest, so they go first.
long_areas = ['packages', 'platforms', 'python', 'ruby', 'rust', 'same_as_unprofiled']
# These mostly burn CPU time or start processes, which takes long under a sanitizer.
long_files = ['accuracy', 'containers', 'faults', 'process_trees', 'real_programs']
# These take a minute or more. tools/test leaves their suite out unless RINGPROF_TEST_SLOW=1.
slow_files = ['built_packages', 'same_checkers', 'same_cpython']

foreach file : integration_files
  area = file.split('/')[0]
  name = file.split('/')[1].substring(5, -3)
  is_slow = name in slow_files
  test(
    name,
    python,
    args: ['-m', 'pytest', '-ra', files(file)],
    env: integration_env,
    depends: [ringprof_program, exporter_program, collector_archive, collector_lib, heap_hooks_lib],
    suite: ['integration', area] + (name in long_files ? ['long'] : []) + (is_slow ? ['slow'] : []),
    priority: is_slow or area in long_areas or name in long_files ? 1 : 0,
    timeout: is_slow ? 1500 : 600,
  )
endforeach
