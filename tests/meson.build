add_languages('cpp', native: false)

subdir('workloads')
subdir('unit')
subdir('integration')
