test(
  'memory',
  executable(
    'test-memory',
    files('test_cgroup.c', 'test_dump_parser.c'),
    dependencies: [exporter_dep, criterion_dep],
  ),
  suite: 'unit',
  timeout: 180,
)
