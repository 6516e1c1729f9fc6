#include "exporter/model/thread_times.h"
#include "exporter/model/measure.h"

void thread_times_fini(struct thread_times *times)
{
	map_fini(times);
}

void thread_times_add(struct thread_times *times, struct thread_time_key key, uint64_t time_ns)
{
	uint64_t *sum_ns = times->keys.count < THREAD_TIMES_MAX_KEYS
				   ? map_at(times, &key, sizeof key)
				   : map_find(times, &key, sizeof key);

	if (sum_ns)
		*sum_ns = profile_sum(*sum_ns, time_ns);
}

struct thread_time_key thread_times_key(const struct thread_times *times, uint32_t id)
{
	return *(const struct thread_time_key *)interner_key(&times->keys, id, NULL);
}

void thread_times_merge(struct thread_times *times, const struct thread_times *other,
			const uint32_t *samples)
{
	for (uint32_t id = 0; id < other->keys.count; id++) {
		struct thread_time_key key = thread_times_key(other, id);

		key.sample = samples[key.sample];
		thread_times_add(times, key, other->items[id]);
	}
}
