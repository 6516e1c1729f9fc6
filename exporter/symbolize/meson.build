# What runs in the exporter.
exporter_sources += files(
  'allocator_frames.c',
  'answer_cache.c',
  'child.c',
  'downloads.c',
  'interpreter_names.c',
  'known_files.c',
  'naming.c',
  'perf_map.c',
  'symbolizer.c',
  'worker_pool.c',
  'worker_process.c',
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
  'worker/local_names.c',
  'worker/main.c',
  'worker/names.c',
  'worker/range_index.c',
  'worker/static_functions.c',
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

# LLVM's demangler is part of libc++abi. A copy is usable if it reads a constrained template, as those
# of LLVM 18 and later do. The last candidate is for systems that have only one LLVM.
demangler_check = '''
  char *__cxa_demangle(const char *symbol, char *text, void *capacity, int *status);
  int main(void) { return !__cxa_demangle("_Z1fITk1CiEvv", 0, 0, 0); }
'''
libcxxabi = ''
libcxxabi_copies = run_command('sh', files('find-libcxxabi'), check: true).stdout().split('\n')
foreach archive : libcxxabi_copies + ['-l:libc++abi.a']
  if archive == '' or libcxxabi != ''
    continue
  endif
  linked = declare_dependency(link_args: [archive, '-lgcc_eh', '-pthread'])
  if meson.can_run_host_binaries()
    outcome = cc.run(demangler_check, dependencies: linked, name: archive)
    is_usable = outcome.compiled() and outcome.returncode() == 0
  else
    is_usable = cc.links(demangler_check, dependencies: linked, name: archive)
  endif
  libcxxabi = is_usable ? archive : ''
endforeach

if libcxxabi == ''
  warning(
    'No libc++abi.a of LLVM 18 or later was found, so some C++ templates from clang 18 and later',
    'will stay mangled. On Debian and Ubuntu, `tools/dev/install-packages build` fetches it.',
  )
  exporter_sources += files('worker/llvm_demangle_absent.c')
  subdir_done()
endif

# The demangler is linked in as one object. That exports nothing else of its C++ runtime, and
# allocates through worker/llvm_demangle.c.
exporter_sources += files('worker/llvm_demangle.c')
llvm_demangler_parts = custom_target(
  output: 'llvm_demangler_parts.o',
  command: [
    cc.cmd_array(),
    get_option('c_link_args'),
    ['-r', '-nostdlib', '-Wl,--force-group-allocation', '-u', '__cxa_demangle'],
    ['-o', '@OUTPUT@', libcxxabi, '-lgcc_eh'],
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
