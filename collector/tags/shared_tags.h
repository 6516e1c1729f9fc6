/* A set of tags that one thread changes while other threads' signal handlers copy it. */
#ifndef COLLECTOR_TAGS_SHARED_TAGS_H
#define COLLECTOR_TAGS_SHARED_TAGS_H

#include "collector/tags/tag_set.h"

#include <stdatomic.h>

#define SHARED_TAGS_SETS 4
#define SHARED_TAGS_COPY_ATTEMPTS 8

/* Changes are written to the sets in rotation, so a reader's copy is valid unless the writer came
 * back round to that set meanwhile. All zeros means no tags. */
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
	/* Make the previous commit's count visible before the draft's bytes. Partner: the fence in
	 * shared_tags_copy(). */
	atomic_thread_fence(memory_order_release);
	return &tags->sets[(atomic_load_explicit(&tags->changes, memory_order_relaxed) + 1) %
			   SHARED_TAGS_SETS];
}

static inline void shared_tags_commit(struct shared_tags *tags)
{
	atomic_fetch_add_explicit(&tags->changes, 1, memory_order_release);
}

/* Safe in a handler. Copies at most RINGPROF_TAGS_MAX_BYTES, and returns the size, or -EAGAIN if
 * concurrent changes spoiled every attempt. */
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
