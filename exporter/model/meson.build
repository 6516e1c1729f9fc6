exporter_sources += files('module.c', 'profile.c', 'profile_type.c', 'ranking.c', 'text.c', 'timeline.c')
