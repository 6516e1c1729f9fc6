foreach name : ['settings', 'environment', 'session']
  test(
    name + '-unit',
    executable('test-' + name, 'test_' + name + '.c', dependencies: [shm_dep, criterion_dep]),
    suite: 'unit',
  )
endforeach
test(
  'flags-unit',
  executable('test-flags', 'test_flags.c', dependencies: [exporter_dep, criterion_dep]),
  suite: 'unit',
)
