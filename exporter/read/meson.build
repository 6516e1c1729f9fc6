exporter_sources += files(
  'checkpoint.c',
  'exec_chain.c',
  'file_access.c',
  'folder_watch.c',
  'held_files.c',
  'host.c',
  'ledger.c',
  'module_catalog.c',
  'process.c',
  'ring_folder.c',
)
