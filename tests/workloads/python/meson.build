shared_library('native_work', 'native_work.c', kwargs: plain_workload)
configure_file(output: 'interpreters.txt', command: ['printf', '%s\\n', python_programs, ''], capture: true)
