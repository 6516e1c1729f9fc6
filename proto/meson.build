protoc = find_program('protoc')
protoc_plugin = find_program('protoc-gen-c')
protobuf_c_dep = dependency('libprotobuf-c')

proto_sources = []
proto_headers = []
foreach name : ['otlp', 'perfetto', 'pprof', 'push']
  generated = custom_target(
    name + '.pb-c',
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    command: [
      protoc,
      '--plugin=protoc-gen-c=' + protoc_plugin.full_path(),
      '--proto_path=' + meson.current_source_dir(),
      '--c_out=@OUTDIR@',
      name + '.proto',
    ],
  )
  proto_sources += generated
  proto_headers += generated[1]
endforeach

proto_lib = static_library('proto', proto_sources, dependencies: protobuf_c_dep)
proto_dep = declare_dependency(
  link_with: proto_lib,
  sources: proto_headers,
  include_directories: root_include,
  dependencies: protobuf_c_dep,
)
