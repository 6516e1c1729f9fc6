/* Reports the blocks of Python's own allocators, most of which malloc never sees. */
#ifndef COLLECTOR_BINDINGS_PYTHON_ALLOCATORS_H
#define COLLECTOR_BINDINGS_PYTHON_ALLOCATORS_H

#include "collector/bindings/python/binding.h"

/* With the GIL. `buffers` is the PyMem_Malloc domain, which holds the items of lists. */
void allocators_report(bool objects, bool buffers);

#endif
