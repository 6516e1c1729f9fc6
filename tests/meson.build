add_languages('cpp', native: false)

subdir('workloads')
subdir('unit')
subdir('model')
subdir('fuzz')
subdir('stress')
subdir('integration')
subdir('bench')
