# test_static_linking.py links these itself. They are here to be checked like the rest.
static_library(
  'linking',
  'linked.c',
  'unloader.c',
  c_args: '-I' + meson.project_source_root() / 'collector',
  kwargs: plain_workload,
)
