exporter_sources += files('history.c', 'label_table.c', 'source.c', 'tap.c', 'window.c')
