exporter_sources = []
exporter_deps = [shm_dep]

subdir('base')
subdir('options')
subdir('model')
subdir('source')
subdir('sink')
subdir('symbolize/rules')
subdir('symbolize')
subdir('output')
subdir('output/formats')
subdir('output/page')
subdir('output/files')
subdir('ship')
subdir('capture')
subdir('service')
subdir('replay')
subdir('service/control')

exporter_lib = static_library('exporter', exporter_sources, dependencies: exporter_deps)
exporter_dep = declare_dependency(link_with: exporter_lib, dependencies: exporter_deps)

exporter_program = executable('ringprof-exporter', 'main.c', dependencies: exporter_dep, install: true)
