/* The ways into the heap sampler: the public calls for custom allocators, and those of our hooks.
 */
#include "collector/heap/sampler.h"
#include "collector/heap/shared.h"

/* Our own frames are left out of stacks, so it is all one whose caller this is. */
static __attribute__((noinline)) void report_if_due(const void *block, size_t size)
{
	uint32_t interval = heap_sampler_due(size);

	if (interval)
		heap_sampler_record(block, size, interval, LIVE_CUSTOM, &REGISTERS_OF_CALLER());
}

void ringprof_heap_alloc(const void *block, size_t size)
{
	if (!heap_ignores(size))
		report_if_due(block, size);
}

void ringprof_heap_free(const void *block)
{
	if (heap_may_be_sampled(block))
		live_remove(block, LIVE_CUSTOM);
}

uint64_t ringprof_heap_realloc_begin(const void *block)
{
	return heap_may_be_sampled(block) ? live_move_begin(block, LIVE_CUSTOM) : 0;
}

void ringprof_heap_realloc_end(uint64_t ticket, const void *result, size_t size)
{
	if (ticket)
		live_move_end(ticket, result);
	ringprof_heap_alloc(result, size);
}

void ringprof_private_heap_record(const void *block, size_t size, uint32_t interval)
{
	heap_sampler_record(block, size, interval, LIVE_MALLOC, &REGISTERS_OF_CALLER());
}

void ringprof_private_heap_forget(const void *block)
{
	live_remove(block, LIVE_MALLOC);
}

uint64_t ringprof_private_heap_move_begin(const void *block)
{
	return live_move_begin(block, LIVE_MALLOC);
}

void ringprof_private_heap_move_end(uint64_t ticket, bool is_gone)
{
	live_move_end(ticket, is_gone);
}
