spin = find_program('spin', required: false)
if spin.found()
  test(
    'lanes',
    find_program('check.sh'),
    args: [spin.full_path(), files('lanes.pml'), cc.cmd_array()],
    suite: 'model',
    timeout: 300,
  )
endif
