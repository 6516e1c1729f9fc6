# test_static_linking.py links these itself. They are built here to get warnings and clang-tidy.
static_library(
  'linking',
  'linked.c',
  'unloader.c',
  c_args: '-I' + meson.project_source_root() / 'collector',
  kwargs: plain_workload,
)
