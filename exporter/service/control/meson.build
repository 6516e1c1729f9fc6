exporter_sources += files(
  'address.c',
  'client.c',
  'commands.c',
  'control.c',
  'endpoints.c',
  'memory_commands.c',
  'memory_report.c',
  'metrics.c',
  'profile_query.c',
  'registry.c',
  'server.c',
  'set.c',
  'status.c',
  'top.c',
)
exporter_deps += [cc.find_library('nng', has_headers: 'nng/nng.h'), dependency('liburcu-bp')]
