exporter_sources += files(
  'activity.c',
  'folded.c',
  'json.c',
  'json_text.c',
  'otlp.c',
  'otlp_conventions.c',
  'part.c',
  'pprof.c',
  'push.c',
  'push_labels.c',
  'push_trim.c',
  'speedscope.c',
  'summary.c',
  'summary_cpu.c',
  'summary_rows.c',
  'summary_wall.c',
)
exporter_deps += [proto_dep, dependency('zlib')]
