shm_writer_sources = files('names_writer.c', 'writer.c', 'writer_space.c')
shm_reader_sources = files('live_reader.c', 'names_reader.c', 'reader.c')
shm_session_sources = files(
  'build_id.c',
  'folder_group.c',
  'host_socket.c',
  'lines.c',
  'memory/cgroup_figures.c',
  'memory/process_figures.c',
  'memory/reader.c',
  'session.c',
  'session_refusal.c',
  'session_request.c',
  'session_sweep.c',
  'settings/check.c',
  'settings/flags.c',
  'settings/rule_syntax.c',
  'settings/settings.c',
  'settings/spelling.c',
  'settings/table.c',
  'settings/text.c',
  'settings/type_list.c',
  'settings/type_listen.c',
  'settings/type_rules.c',
  'settings/type_scalar.c',
  'settings/type_server.c',
  'settings/type_string.c',
)

shm_lib = static_library(
  'shm',
  shm_writer_sources,
  shm_reader_sources,
  shm_session_sources,
  include_directories: root_include,
  gnu_symbol_visibility: 'hidden',
  pic: true,
  override_options: host_code_options,
)
shm_dep = declare_dependency(
  link_with: shm_lib,
  include_directories: root_include,
  dependencies: threads_dep,
)
