foreach name : ['settings', 'environment', 'session']
  test(
    name + '-unit',
    executable('test-' + name, 'test_' + name + '.c', dependencies: [shm_dep, criterion_dep]),
    suite: 'unit',
  )
endforeach
