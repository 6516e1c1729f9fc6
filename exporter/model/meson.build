exporter_sources += files('module.c')
