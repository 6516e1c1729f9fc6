/*
 * A thread's own tags, double-buffered. A change is written to the spare set and takes effect by
 * one store, so the signal handler, which runs on the same thread, never sees half a change.
 */
#ifndef COLLECTOR_TAGS_THREAD_TAGS_H
#define COLLECTOR_TAGS_THREAD_TAGS_H

#include "collector/tags/tag_set.h"

#include <stdatomic.h>

/* All zeros is empty. */
struct thread_tags {
	_Atomic size_t in_force;
	struct tag_set sets[2];
};

static inline const struct tag_set *thread_tags_current(const struct thread_tags *tags)
{
	return &tags->sets[atomic_load_explicit(&tags->in_force, memory_order_relaxed)];
}

static inline struct tag_set *thread_tags_draft(struct thread_tags *tags)
{
	return &tags->sets[!atomic_load_explicit(&tags->in_force, memory_order_relaxed)];
}

static inline void thread_tags_commit(struct thread_tags *tags)
{
	size_t draft = !atomic_load_explicit(&tags->in_force, memory_order_relaxed);

	/* The fences keep this draft's writes before the switch, and the next draft's writes after
	 * it. */
	atomic_signal_fence(memory_order_seq_cst);
	atomic_store_explicit(&tags->in_force, draft, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst);
}

#endif
