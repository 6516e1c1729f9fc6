/* The Python calls that change tags. With the GIL. */
#ifndef COLLECTOR_BINDINGS_PYTHON_TAGS_H
#define COLLECTOR_BINDINGS_PYTHON_TAGS_H

#include "collector/bindings/python/binding.h"

/* -1 with an exception set. */
int tags_add_to_module(PyObject *module);

#endif
