test(
  'rules',
  executable(
    'test-rules',
    files('test_function_names.c', 'test_patterns.c', 'test_stacks.c', 'test_timeline.c'),
    dependencies: [exporter_dep, criterion_dep],
  ),
  suite: 'unit',
  timeout: 180,
)
