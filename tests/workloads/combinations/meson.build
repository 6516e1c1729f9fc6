# The hosts of tests/integration/combinations. The Rust one is in ../rust.
foreach language, source : {'c': 'host.c', 'cpp': 'host.cc'}
  executable(language + '-host', source, kwargs: plain_workload)
  executable(
    language + '-host-embedded',
    source,
    c_args: '-DEMBEDDED',
    cpp_args: '-DEMBEDDED',
    include_directories: root_include,
    link_with: heap_hooks_lib,
    dependencies: collector_dep,
    override_options: ['optimization=2', 'debug=true'],
  )
endforeach
