shm_writer_sources = files('ring/names_writer.c', 'ring/writer.c', 'ring/writer_space.c')
shm_reader_sources = files('ring/live_reader.c', 'ring/names_reader.c', 'ring/reader.c', 'ring/reader_lanes.c')
shm_session_sources = files(
  'base/folder_group.c',
  'base/lines.c',
  'memory/cgroup_figures.c',
  'memory/process_figures.c',
  'ring/build_id.c',
  'ring/memory_reader.c',
  'ring/notices.c',
  'session/host_socket.c',
  'session/refusal.c',
  'session/request.c',
  'session/session.c',
  'session/sweep.c',
  'settings/check.c',
  'settings/flags.c',
  'settings/output_format.c',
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
