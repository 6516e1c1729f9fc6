exporter_sources += files(
  'backlog.c',
  'batch.c',
  'certificates.c',
  'delivery.c',
  'http.c',
  'libcurl.c',
  'otlp_response.c',
  'run_journal.c',
  'schedule.c',
  'secrets.c',
  'shipper.c',
  'spool.c',
  'spool_file.c',
  'store.c',
  'trace_journal.c',
)
exporter_deps += [
  dependency('libcurl', version: '>= 7.68').partial_dependency(compile_args: true),
  dependency('jansson'),
]
