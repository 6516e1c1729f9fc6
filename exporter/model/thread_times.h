/*
 * How much wall time each thread spent in each sample of a window or a profile. The summary needs
 * that to tell an idle thread from a busy one that waits a lot.
 */
#ifndef EXPORTER_MODEL_THREAD_TIMES_H
#define EXPORTER_MODEL_THREAD_TIMES_H

#include "exporter/base/interner.h"

#define THREAD_TIMES_MAX_KEYS 200000 /* further ones are left out */

struct thread_time_key {
	uint32_t sample;
	uint32_t pid;
	uint32_t tid;
};

/* All zeros is empty. */
struct thread_times {
	MAP(uint64_t); /* nanoseconds, by struct thread_time_key */
};

void thread_times_fini(struct thread_times *times);
void thread_times_add(struct thread_times *times, struct thread_time_key key, uint64_t time_ns);
/* `samples` gives the id in `times` for each sample id of `other`. */
void thread_times_merge(struct thread_times *times, const struct thread_times *other,
			const uint32_t *samples);
struct thread_time_key thread_times_key(const struct thread_times *times, uint32_t id);

#endif
