/* What the hooks for malloc and for operator new share. */
#ifndef COLLECTOR_HEAP_HOOKS_HOOKS_H
#define COLLECTOR_HEAP_HOOKS_HOOKS_H

#include "collector/heap/shared.h"

/* Aligned so that the usual path lies in one cache line. */
#define HOOK __attribute__((visibility("default"), aligned(64)))
#define OUT_OF_LINE __attribute__((noinline))
#define CALLER __builtin_return_address(0)

/* This thread's last allocation that took the slow path, past heap_ignores(). */
extern _Thread_local struct hooks_block {
	uintptr_t negated_start; /* negated, so that a leak checker doesn't see a pointer */
	size_t size;
} hooks_last_block;

/* Remembers the block, and records it unless `interval`, the result of ringprof_private_heap_due(),
 * is 0. Returns `block`. */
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
