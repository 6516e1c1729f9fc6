ringprof_program = executable(
  'ringprof',
  files(
    'command.c',
    'control/remote.c',
    'doctor/doctor.c',
    'doctor/probe.c',
    'main.c',
    'run/environment.c',
    'run/process.c',
    'run/program.c',
    'run/run.c',
    'run/sibling.c',
    'run/signals.c',
    'run/supervisor.c',
    'run/witness.c',
  ),
  c_args: [
    '-DRINGPROF_LIBDIR="@0@"'.format(get_option('libdir')),
    '-DRINGPROF_INSTALLED_LIBDIR="@0@"'.format(get_option('prefix') / get_option('libdir')),
  ],
  dependencies: exporter_dep,
  install: true,
)
