shm_writer_sources = files('writer.c', 'writer_space.c')
shm_reader_sources = files('reader.c')

shm_lib = static_library(
  'shm',
  shm_writer_sources,
  shm_reader_sources,
  include_directories: root_include,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
shm_dep = declare_dependency(
  link_with: shm_lib,
  include_directories: root_include,
  dependencies: threads_dep,
)
