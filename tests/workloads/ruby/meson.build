# Ruby's `require` calls Init_NAME. They use nothing of Ruby's, so one build serves every version.
foreach name : ['storm', 'native_thread', 'crash_reporter', 'signal_stack']
  shared_module(name, name + '.c', name_prefix: '', kwargs: plain_workload)
endforeach
