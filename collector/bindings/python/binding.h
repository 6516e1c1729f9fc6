/* Declarations that all files of the extension share. Include it first, since Python.h must come
 * before any system header. */
#ifndef COLLECTOR_BINDINGS_PYTHON_BINDING_H
#define COLLECTOR_BINDINGS_PYTHON_BINDING_H

#define Py_BUILD_CORE_MODULE 1 /* for the layout of frames and contexts */
#include <Python.h>

#include "collector/interpreter.h"

#include <stdatomic.h>

#define PYTHON_MINOR PY_MINOR_VERSION

#if PYTHON_MINOR < 10 || PYTHON_MINOR > 14 || defined(Py_GIL_DISABLED)
#error "only CPython 3.10 to 3.14, with the GIL, can be read"
#endif

/* NULL while the collector is turned off, or has refused to attach us. sampler_attach() sets it,
 * and peek.c defines it. */
extern const struct interpreter_services *_Atomic collector;

static inline uint64_t hash_address(uintptr_t address, int bits)
{
	return address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

#endif
