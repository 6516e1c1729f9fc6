/* Which name in the ring stands for a code object. */
#ifndef COLLECTOR_BINDINGS_PYTHON_NAMES_H
#define COLLECTOR_BINDINGS_PYTHON_NAMES_H

#include "collector/bindings/python/binding.h"

/* With the GIL, before the first sample. From then on, a code object's end is noticed. */
void names_watch_code(void);

/* Safe in a handler. False when `code` is no live code object. An id of 0 means no room. */
bool names_look_up(uintptr_t code, uint32_t *id);
void names_prefetch(uintptr_t code);

#endif
