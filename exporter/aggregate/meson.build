exporter_sources += files('label_table.c', 'source.c', 'window.c')
