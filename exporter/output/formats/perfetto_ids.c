#include "exporter/output/formats/perfetto_ids.h"

/* Above the kernel's PID_MAX_LIMIT, which is 4,194,304. */
#define FIRST_SPARE_ID 10000001

struct id_pool {
	struct interner used;
	uint32_t spare_count;
};

static uint32_t take_id(struct id_pool *pool, uint32_t wanted)
{
	if (wanted && wanted < FIRST_SPARE_ID &&
	    interner_add_new(&pool->used, &wanted, sizeof wanted))
		return wanted;
	return FIRST_SPARE_ID + pool->spare_count++;
}

struct perfetto_ids *perfetto_ids_choose(const struct trace *trace)
{
	uint32_t count = trace->threads.keys.count;
	struct perfetto_ids *ids = memory_zeroed(count, sizeof *ids);
	MAP(uint32_t) pids = {0}; /* by struct trace_thread with a tid of 0 */
	struct id_pool pool = {0};

	for (uint32_t id = 0; id < count; id++) {
		size_t size;
		const void *thread = interner_key(&trace->threads.keys, id, &size);
		AUTO_FREE struct trace_thread *process = memory_copy(thread, size);

		process->tid = 0;
		ids[id].process = interner_add(&pids.keys, process, size);

		uint32_t *pid = array_at(&pids, ids[id].process);
		if (!*pid)
			*pid = take_id(&pool, process->pid);
		ids[id].pid = *pid;
	}
	/* After all processes, so that no thread takes a number that a process needs. */
	for (uint32_t id = 0; id < count; id++) {
		const struct trace_thread *thread = trace_thread(trace, id);

		if (thread->tid)
			ids[id].tid = thread->tid == thread->pid ? ids[id].pid
								 : take_id(&pool, thread->tid);
	}
	map_fini(&pids);
	interner_fini(&pool.used);
	return ids;
}
