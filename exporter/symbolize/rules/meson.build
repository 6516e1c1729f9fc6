exporter_sources += files('pattern.c', 'rules.c', 'stack_rewriter.c')
exporter_deps += dependency('libpcre2-8')
