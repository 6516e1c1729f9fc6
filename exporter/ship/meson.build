exporter_sources += files(
  'backlog.c',
  'batch.c',
  'certificates.c',
  'delivery.c',
  'http.c',
  'retry.c',
  'secrets.c',
  'shipper.c',
  'spool.c',
  'spool_file.c',
)
exporter_deps += [dependency('libcurl', version: '>= 7.68'), dependency('jansson')]
