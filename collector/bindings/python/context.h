/*
 * Stores Python's tags in a context variable, and reads them back in a signal handler.
 *
 * The value is a bytes object in the same format as a sample's tags. So tags follow Python's
 * context under any event loop, and switching tasks costs nothing.
 */
#ifndef COLLECTOR_BINDINGS_PYTHON_CONTEXT_H
#define COLLECTOR_BINDINGS_PYTHON_CONTEXT_H

#include "collector/bindings/python/peek.h"
#include "collector/tags/tag_set.h"

/* With the GIL. Each returns -1 or NULL with an exception set. */
int context_init(void);
PyObject *context_get_tags(void);
int context_set_tags(PyObject *tags);

/* Safe in a handler. Adds the tags of the thread's current context to `out`, if they fit. */
void context_append_tags(struct peek *peek, const PyThreadState *state, struct tag_set *out);

#endif
