exporter_sources += files(
  'function_identity.c',
  'function_names.c',
  'function_pairs.c',
  'measure.c',
  'module.c',
  'module_names.c',
  'path_text.c',
  'profile.c',
  'profile_copy.c',
  'ranking.c',
  'timeline.c',
)
