exporter_sources += files('rules.c', 'stack_rewriter.c')
