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
  'worker/dwarf_package.c',
  'worker/dwarf_unit.c',
  'worker/elf_file.c',
  'worker/image.c',
  'worker/llvm_demangle.c',
  'worker/local_names.c',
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

# LLVM's demangler is part of libc++abi. It goes in as one object that shows nothing else of that C++
# runtime, and that calls worker/llvm_demangle.c for its memory.
cc.find_library('c++abi', static: true)
llvm_demangler_parts = custom_target(
  output: 'llvm_demangler_parts.o',
  command: [
    cc.cmd_array(),
    get_option('c_link_args'),
    ['-r', '-nostdlib', '-Wl,--force-group-allocation', '-u', '__cxa_demangle'],
    ['-o', '@OUTPUT@', '-l:libc++abi.a', '-lgcc_eh'],
  ],
)
exporter_sources += custom_target(
  input: llvm_demangler_parts,
  output: 'llvm_demangler.o',
  command: [
    find_program('objcopy'),
    '--redefine-sym=__cxa_demangle=llvm_cxa_demangle',
    '--redefine-sym=malloc=llvm_demangle_malloc',
    '--redefine-sym=realloc=llvm_demangle_realloc',
    '--redefine-sym=free=llvm_demangle_free',
    '--keep-global-symbol=llvm_cxa_demangle',
    '@INPUT@',
    '@OUTPUT@',
  ],
)
