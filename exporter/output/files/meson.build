exporter_sources += files('output.c', 'replace.c')
