/* Puts Python's frames and tags into the collector's samples. */
#ifndef COLLECTOR_BINDINGS_PYTHON_SAMPLER_H
#define COLLECTOR_BINDINGS_PYTHON_SAMPLER_H

#include "collector/bindings/python/binding.h"

/* With the GIL. False when the collector refuses; ringprof_last_error() then says why. */
bool sampler_attach(void);
/* With `gil_only`, time spent without the GIL is charged to a marker frame. `heap_depth` limits the
 * frames of an allocation's stack; 0 leaves the ring's own limit. */
void sampler_set_options(bool gil_only, uint32_t heap_depth);
/* With the GIL, before the interpreter frees other threads' states. Stops reading them, and waits
 * for the samples in progress. */
void sampler_close(void);

#endif
