exporter_sources += files('module.c', 'profile.c', 'ranking.c', 'text.c', 'timeline.c')
