foreach name : ['counted', 'timed']
  executable(
    name,
    name + '.c',
    include_directories: root_include,
    dependencies: [collector_dep, threads_dep],
    override_options: ['optimization=2', 'debug=true'],
  )
endforeach
