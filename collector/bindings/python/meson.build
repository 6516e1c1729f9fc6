fs = import('fs')
python_sources = files(
  'allocators.c',
  'context.c',
  'frames.c',
  'greenlets.c',
  'lines.c',
  'module.c',
  'names.c',
  'native_walk.c',
  'peek.c',
  'sampler.c',
  'tags.c',
  'threads.c',
)

python_names = get_option('pythons')
python_is_optional = python_names == ['auto']
python_package_dir = get_option('libdir') / 'ringprof/python/ringprof'
python_rpath = '$ORIGIN/../../..'
if get_option('python_wheel')
  wheel_python = import('python').find_installation(pure: false)
  python_names = [wheel_python.full_path()]
  python_is_optional = false
  python_package_dir = wheel_python.get_install_dir() / 'ringprof'
  python_rpath = '$ORIGIN/lib'
elif python_is_optional
  python_names = []
  if not meson.is_cross_build() and not meson.is_subproject()
    python_names = ['python3', '/usr/bin/python3']
    python_names += ['python3.10', 'python3.11', 'python3.12', 'python3.13', 'python3.14']
  endif
endif

# One extension serves every interpreter with the same ending for its extensions' files.
python_builds = {}
python_first_suffix = ''
python_programs = []
foreach name : python_names
  program = find_program(name, required: not python_is_optional)
  if not program.found()
    continue
  endif
  answer = run_command(program, files('describe.py'), check: false)
  facts = answer.stdout().strip().split('\n')
  if answer.returncode() != 0
    problem = 'No Python frames for @0@: @1@'.format(program.full_path(), answer.stderr().strip())
    assert(python_is_optional, problem)
    message(problem)
  elif facts[0] not in python_builds
    python_builds += {facts[0]: [facts[1], facts[2]]}
    python_programs += program.full_path()
    python_first_suffix = python_first_suffix == '' ? facts[0] : python_first_suffix
  endif
endforeach
summary('Pythons', python_programs)

python_targets = []
subdir('ringprof')
if get_option('python_wheel')
  subdir('wheel')
endif
alias_target('python', python_targets)
