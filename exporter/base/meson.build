exporter_sources += files(
  'buffer.c',
  'file.c',
  'interner.c',
  'log.c',
  'memory.c',
  'queue.c',
  'text.c',
  'worker.c',
)
exporter_deps += [dependency('liburcu-cds'), cc.find_library('urcu-common'), dependency('libxxhash')]
exporter_deps += cc.find_library('unistring', has_headers: 'unistr.h')
cc.has_header('uthash.h', required: true)
