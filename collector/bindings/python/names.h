/* Maps code objects to the ids of their names in the ring. */
#ifndef COLLECTOR_BINDINGS_PYTHON_NAMES_H
#define COLLECTOR_BINDINGS_PYTHON_NAMES_H

#include "collector/bindings/python/binding.h"

/* With the GIL, before the first sample. Hooks the destructor of code objects, so that freed ones
 * leave the cache. */
void names_watch_code(void);

/* Safe in a handler. Returns false if `code` is not a code object, or has been freed. An id of 0
 * means that the ring had no room for the name. */
bool names_look_up(uintptr_t code, uint32_t *id);
void names_prefetch(uintptr_t code);

#endif
