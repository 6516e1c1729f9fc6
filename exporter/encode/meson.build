exporter_sources += files(
  'buffer.c',
  'folded.c',
  'hot_table.c',
  'otlp.c',
  'output.c',
  'pprof.c',
  'push.c',
  'push_labels.c',
  'push_trim.c',
)
exporter_deps += [proto_dep, dependency('zlib')]
