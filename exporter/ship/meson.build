exporter_sources += files('delivery.c', 'http.c', 'retry.c', 'secrets.c', 'shipper.c')
exporter_deps += [dependency('libcurl', version: '>= 7.68'), dependency('jansson')]
