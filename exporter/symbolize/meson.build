# What runs in the exporter.
exporter_sources += files(
  'answer_cache.c',
  'cache_share.c',
  'child.c',
  'downloads.c',
  'interpreter_names.c',
  'lookup.c',
  'perf_map.c',
  'symbolizer.c',
)
# What runs in its child processes.
exporter_sources += files(
  'worker/debug_files.c',
  'worker/debug_info.c',
  'worker/dwarf_names.c',
  'worker/dwarf_unit.c',
  'worker/elf_file.c',
  'worker/image.c',
  'worker/main.c',
  'worker/names.c',
  'worker/range_index.c',
  'worker/stubs.c',
  'worker/symbol_table.c',
)
exporter_deps += [
  dependency('libdw'),
  dependency('libelf'),
  dependency('liblzma'),
  dependency('libzstd'),
  dependency('zlib'),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
]
