# Ruby's `require` calls Init_NAME. These use none of Ruby's headers, so one build serves every
# version.
foreach name : [
  'storm', 'native_thread', 'crash_reporter', 'signal_stack', 'broken_frame', 'long_handler',
  'without_gvl',
]
  shared_module(name, name + '.c', name_prefix: '', kwargs: plain_workload)
endforeach
