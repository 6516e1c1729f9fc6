/* The heap sampler: chooses which allocations to sample, writes their records, and adds them to the
 * live table. Safe in an allocator's hook, and preserves errno. */
#ifndef COLLECTOR_HEAP_SAMPLER_H
#define COLLECTOR_HEAP_SAMPLER_H

#include "collector/heap/live.h"
#include "collector/unwind/registers.h"

/* Sets the mean number of bytes between samples. 0 turns sampling off. */
void heap_sampler_set_interval(uint32_t interval);
/* Call for each new ring, before heap_sampler_set_interval(). */
void heap_sampler_reset(void);
/* Whether any allocation has reached the sampler while it was on. */
bool heap_sampler_has_seen_allocation(void);

/* As ringprof_private_heap_due() and ringprof_private_heap_record(). Unwinding begins at
 * `caller`. */
uint32_t heap_sampler_due(size_t size);
void heap_sampler_record(const void *block, size_t size, uint32_t interval, enum live_owner owner,
			 const struct registers *caller);

#endif
