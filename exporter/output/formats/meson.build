exporter_sources += files(
  'activity.c',
  'folded.c',
  'hot_table.c',
  'json.c',
  'json_text.c',
  'largest_stacks.c',
  'message_arena.c',
  'otlp.c',
  'otlp_conventions.c',
  'part.c',
  'pprof.c',
  'push.c',
  'push_labels.c',
  'push_trim.c',
  'speedscope.c',
)
exporter_deps += [proto_dep, dependency('zlib')]
