exporter_sources += files('exporter_options.c', 'flags.c', 'help.c', 'parse.c', 'spelling.c')
