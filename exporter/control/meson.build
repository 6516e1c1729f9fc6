exporter_sources += files(
  'address.c',
  'client.c',
  'commands.c',
  'control.c',
  'json_text.c',
  'registry.c',
  'server.c',
)
exporter_deps += [cc.find_library('nng', has_headers: 'nng/nng.h'), dependency('liburcu-bp')]
