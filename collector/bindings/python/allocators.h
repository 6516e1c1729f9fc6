/* Reports allocations by Python's own allocators to the heap sampler. malloc never sees most of
 * them. */
#ifndef COLLECTOR_BINDINGS_PYTHON_ALLOCATORS_H
#define COLLECTOR_BINDINGS_PYTHON_ALLOCATORS_H

#include "collector/bindings/python/binding.h"

/* With the GIL. Turns reporting on or off for two of Python's allocator domains: `objects` is
 * PyObject_Malloc's, and `buffers` is PyMem_Malloc's, which holds the items of lists. */
void allocators_report(bool objects, bool buffers);

#endif
