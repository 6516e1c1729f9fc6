/* Turns allocations into records and live samples. Safe in an allocator's hook, and keeps errno. */
#ifndef COLLECTOR_HEAP_SAMPLER_H
#define COLLECTOR_HEAP_SAMPLER_H

#include "collector/heap/live.h"
#include "collector/unwind/registers.h"

/* Samples from now on with this mean distance, or not at all for 0. */
void heap_sampler_set_interval(uint32_t interval);
/* For each new ring, before that. */
void heap_sampler_reset(void);
/* Whether any allocation has reached the sampler while it was on. */
bool heap_sampler_has_seen_allocation(void);

/* As ringprof_private_heap_due() and _record(). The stack begins at `caller`. */
uint32_t heap_sampler_due(size_t size);
void heap_sampler_record(const void *block, size_t size, uint32_t interval, enum live_owner owner,
			 const struct registers *caller);

#endif
