/* What the hooks for C and for C++ share. */
#ifndef COLLECTOR_HEAP_HOOKS_HOOKS_H
#define COLLECTOR_HEAP_HOOKS_HOOKS_H

#include "collector/heap/shared.h"

/* Aligned so that the usual path lies in one cache line. */
#define HOOK __attribute__((visibility("default"), aligned(64)))
#define OUT_OF_LINE __attribute__((noinline))
#define CALLER __builtin_return_address(0)

/* The last allocation of this thread that heap_ignores() did not let by. */
extern _Thread_local struct hooks_block {
	uintptr_t negated_start; /* or a leak checker would take the block to be in use */
	size_t size;
} hooks_last_block;

/* `interval` is ringprof_private_heap_due()'s answer. Returns `block`. */
static inline void *hooks_note(void *block, size_t size, uint32_t interval)
{
	hooks_last_block = (struct hooks_block){-(uintptr_t)block, size};
	if (interval)
		ringprof_private_heap_record(block, size, interval);
	return block;
}

/* Counts an allocation that has been made. Returns `block`. */
static inline void *hooks_count(void *block, size_t size, const void *caller)
{
	if (!block || heap_ignores(size))
		return block;
	return hooks_note(block, size, ringprof_private_heap_due(size, caller));
}

#endif
