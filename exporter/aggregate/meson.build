exporter_sources += files('label_table.c', 'source.c', 'tap.c', 'window.c')
