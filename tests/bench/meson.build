# The programs that tools/dev/bench measures.
bench_program = {'include_directories': root_include, 'c_args': '-fomit-frame-pointer'}

executable('beside_empty_handler', 'beside_empty_handler.c', kwargs: bench_program)
shared_library('pauses', 'pauses.c', kwargs: bench_program)
executable('plain_host', 'plain_host.c', dependencies: threads_dep, kwargs: bench_program)
executable('heap_host', 'heap_host.c', dependencies: threads_dep, kwargs: bench_program)
executable('many_stacks', 'many_stacks.c', shm_writer_sources, kwargs: bench_program)
executable('given_samples', 'given_samples.c', shm_writer_sources, kwargs: bench_program)
executable('tags', 'tags.c', dependencies: collector_dep, kwargs: bench_program)
executable(
  'unwind',
  'unwind.c',
  dependencies: [unwinder_dep, dependency('libunwind')],
  kwargs: bench_program,
)
