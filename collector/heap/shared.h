/*
 * The state that libringprof-heap.so shares with libringprof.so, so that an allocation which is not
 * sampled costs no call.
 *
 * This is private to ringprof: the two libraries must come from the same release. Everything here
 * is safe in an allocator's hook, and preserves errno.
 */
#ifndef COLLECTOR_HEAP_SHARED_H
#define COLLECTOR_HEAP_SHARED_H

#include "collector/ringprof.h"

#include <stdatomic.h>
#include <stdbool.h>

#define HEAP_FILTER_BITS 16
/* The value of the interval until the collector has been launched. */
#define HEAP_UNDECIDED UINT32_MAX
/* The forms of `new`: single or array, throwing or not. One form may call another. */
#define HEAP_NEW_FORMS 4

/* All zeros in a new thread. */
struct heap_thread {
	uint64_t countdown;      /* bytes left until the next sample */
	uint32_t drawn_interval; /* the mean that the countdown was drawn with; 0 if it was not */
	uint32_t muted;
	uint64_t random;
	uint64_t last_due_ns;
	/* The last return address of each form of `new` that calls malloc and is counted there. */
	uintptr_t new_callers[HEAP_NEW_FORMS];
};

RINGPROF_API extern _Thread_local struct heap_thread ringprof_private_heap_thread;
/* 0 while nothing is sampled. */
RINGPROF_API extern _Atomic uint32_t ringprof_private_heap_interval;
/* A counting filter: how many sampled blocks have each hash of an address. For most blocks it is 0,
 * and free() need not search the live table. */
RINGPROF_API extern _Atomic uint8_t ringprof_private_heap_filter[1 << HEAP_FILTER_BITS];

/* Call when heap_ignores() returned false. Returns the interval to record the allocation with, or 0
 * if it is not sampled. `caller` is the return address into the code that allocates. */
RINGPROF_API uint32_t ringprof_private_heap_due(size_t size, const void *caller);
RINGPROF_API void ringprof_private_heap_record(const void *block, size_t size, uint32_t interval);
RINGPROF_API void ringprof_private_heap_forget(const void *block);
/* As ringprof_heap_realloc_begin() and _end(), except that the caller records the new block. */
RINGPROF_API uint64_t ringprof_private_heap_move_begin(const void *block);
RINGPROF_API void ringprof_private_heap_move_end(uint64_t ticket, bool is_gone);
RINGPROF_API void ringprof_private_heap_hooks_loaded(void);

static inline bool heap_is_off(void)
{
	/* Relaxed: the slow paths get their ordering from recording_enter(). */
	return atomic_load_explicit(&ringprof_private_heap_interval, memory_order_relaxed) == 0;
}

/* Subtracts the size from the countdown. Returns false instead if the allocation is due to be
 * sampled. */
static inline bool heap_count_down(size_t size)
{
	if (__builtin_expect(size >= ringprof_private_heap_thread.countdown, 0))
		return false;
	ringprof_private_heap_thread.countdown -= size;
	return true;
}

/* Sends the thread's next allocation to ringprof_private_heap_due(). A Poisson process is
 * memoryless, so this may be done at any time without bias. */
static inline void heap_drop_countdown(void)
{
	ringprof_private_heap_thread.countdown = 0;
	ringprof_private_heap_thread.drawn_interval = 0;
}

/* The fast path: true if the allocation is not sampled. While sampling is off, a countdown that has
 * run out is dropped. Otherwise the first allocation after a start would be sampled for certain. */
static inline bool heap_ignores(size_t size)
{
	if (heap_count_down(size))
		return true;
	if (!heap_is_off())
		return false;
	heap_drop_countdown();
	return true;
}

static inline _Atomic uint8_t *heap_filter_of(const void *block)
{
	return &ringprof_private_heap_filter[(uint32_t)(uintptr_t)block * 0x9e3779b1U >>
					     (32 - HEAP_FILTER_BITS)];
}

static inline bool heap_may_be_sampled(const void *block)
{
	/* Relaxed: the block was sampled before the host passed it to this thread, and the host has
	 * synchronized that. */
	return __builtin_expect(atomic_load_explicit(heap_filter_of(block), memory_order_relaxed),
				0);
}

#endif
