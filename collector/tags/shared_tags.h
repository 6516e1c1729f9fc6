/* A set of tags that one thread changes while the handlers of others copy it. */
#ifndef COLLECTOR_TAGS_SHARED_TAGS_H
#define COLLECTOR_TAGS_SHARED_TAGS_H

#include "collector/tags/tag_set.h"

#include <stdatomic.h>

#define SHARED_TAGS_SETS 4
#define SHARED_TAGS_COPY_ATTEMPTS 8

/* Each change goes into the next set, so a copy is good unless changes came all the way round. All
 * zeros is empty. */
struct shared_tags {
	_Atomic uint64_t changes;
	struct tag_set sets[SHARED_TAGS_SETS];
};

/* These three are for one writer at a time. */
static inline const struct tag_set *shared_tags_current(const struct shared_tags *tags)
{
	return &tags->sets[atomic_load_explicit(&tags->changes, memory_order_relaxed) %
			   SHARED_TAGS_SETS];
}

static inline struct tag_set *shared_tags_draft(struct shared_tags *tags)
{
	/* The last count before the draft's bytes. Partner: the fence in shared_tags_copy(). */
	atomic_thread_fence(memory_order_release);
	return &tags->sets[(atomic_load_explicit(&tags->changes, memory_order_relaxed) + 1) %
			   SHARED_TAGS_SETS];
}

static inline void shared_tags_commit(struct shared_tags *tags)
{
	atomic_fetch_add_explicit(&tags->changes, 1, memory_order_release);
}

/* Safe in a handler. Copies at most RINGPROF_TAGS_MAX_BYTES, and returns how many, or -EAGAIN when
 * changes kept overtaking the copy. */
static inline int shared_tags_copy(const struct shared_tags *tags, uint8_t *out)
{
	for (int attempt = 0; attempt < SHARED_TAGS_COPY_ATTEMPTS; attempt++) {
		uint64_t done = atomic_load_explicit(&tags->changes, memory_order_acquire);
		const struct tag_set *set = &tags->sets[done % SHARED_TAGS_SETS];
		size_t size = *(const volatile uint64_t *)&set->size;

		memcpy(out, set->bytes, size);
		atomic_thread_fence(memory_order_acquire);
		if (atomic_load_explicit(&tags->changes, memory_order_relaxed) - done <
		    SHARED_TAGS_SETS - 1)
			return (int)size;
	}
	return -EAGAIN;
}

#endif
