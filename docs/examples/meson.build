# A project that uses the installed ringprof, or else a copy in subprojects/ringprof.
project('shop', 'c')

shared = dependency('ringprof', fallback: 'ringprof')
static = dependency('ringprof', static: true, fallback: 'ringprof')

executable('shop', 'embedded.c', dependencies: shared)
executable('shop-static', 'embedded.c', dependencies: static)
