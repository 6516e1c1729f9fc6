exporter_sources += files('module.c', 'profile.c', 'text.c', 'timeline.c')
