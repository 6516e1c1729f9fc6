#include "exporter/symbolize/worker_pool.h"
#include "exporter/base/memory.h"
#include "shm/base/clock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

struct slot {
	struct slot *next;
	struct worker_process *process; /* while `is_busy`, only its holder may use it */
	bool is_busy;
	unsigned waiters;    /* they come before other callers, such as the last holder */
	uint64_t changed_ns; /* when `is_busy` last changed */
};

struct worker_pool {
	struct setting_list debug_path;
	pthread_mutex_t lock; /* guards the slots, and is never held while waiting */
	struct slot *slots;   /* oldest first. A slot stays until the pool is freed. */
};

struct worker_pool *worker_pool_new(const struct setting_list *debug_path)
{
	struct worker_pool *pool = memory_zeroed(1, sizeof *pool);

	pthread_mutex_init(&pool->lock, NULL);
	pool->debug_path.count = debug_path->count;
	pool->debug_path.items = memory_zeroed(debug_path->count, sizeof *debug_path->items);
	for (size_t i = 0; i < debug_path->count; i++)
		pool->debug_path.items[i] = memory_copy_string(debug_path->items[i]);
	return pool;
}

void worker_pool_free(struct worker_pool *pool)
{
	if (!pool)
		return;
	for (struct slot *slot = pool->slots, *next; slot; slot = next) {
		next = slot->next;
		worker_process_free(slot->process);
		free(slot);
	}
	for (size_t i = 0; i < pool->debug_path.count; i++)
		free(pool->debug_path.items[i]);
	free(pool->debug_path.items);
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}

static bool is_free(const struct slot *slot)
{
	return !slot->is_busy && !slot->waiters;
}

static void set_busy(struct slot *slot, bool is_busy)
{
	slot->is_busy = is_busy;
	slot->changed_ns = clock_ns(CLOCK_MONOTONIC);
}

/* Whether the slot became free in time. The limit counts from when its holder took it, so nobody
 * waits for a process that has been hanging for a while. This polls, because another thread may
 * move the deadline. */
static bool wait_for_slot(struct worker_pool *pool, struct slot *slot, uint64_t limit_ns,
			  const _Atomic uint64_t *deadline_ns)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t until_ns = slot->changed_ns + limit_ns;
	bool got_it = false;

	slot->waiters++;
	for (uint64_t now_ns = start_ns; !got_it && now_ns < until_ns;
	     now_ns = clock_ns(CLOCK_MONOTONIC)) {
		/* Relaxed: the deadline guards no other data. */
		if (now_ns + (now_ns - start_ns) >=
		    atomic_load_explicit(deadline_ns, memory_order_relaxed))
			break;
		pthread_mutex_unlock(&pool->lock);
		nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
		pthread_mutex_lock(&pool->lock);
		got_it = !slot->is_busy;
	}
	slot->waiters--;
	return got_it;
}

/* The oldest free slot whose process is running, so that the others go idle and exit. Failing that
 * any free slot, or a new one. */
static struct slot *find_free_slot(struct worker_pool *pool)
{
	struct slot *stopped = NULL;
	struct slot **link = &pool->slots;

	for (; *link; link = &(*link)->next) {
		if (is_free(*link) && worker_process_pid((*link)->process))
			return *link;
		if (is_free(*link) && !stopped)
			stopped = *link;
	}
	if (stopped)
		return stopped;
	*link = memory_zeroed(1, sizeof **link);
	(*link)->process = worker_process_new(&pool->debug_path);
	return *link;
}

struct worker_process *worker_pool_acquire(struct worker_pool *pool,
					   struct worker_affinity preferred,
					   const _Atomic uint64_t *deadline_ns)
{
	AUTO_LOCK(&pool->lock);

	struct slot *slot = preferred.pid ? pool->slots : NULL;
	while (slot && worker_process_pid(slot->process) != preferred.pid)
		slot = slot->next;
	if (!slot || !(is_free(slot) || wait_for_slot(pool, slot, preferred.open_ns, deadline_ns)))
		slot = find_free_slot(pool);
	set_busy(slot, true);
	return slot->process;
}

void worker_pool_release(struct worker_pool *pool, struct worker_process *process)
{
	AUTO_LOCK(&pool->lock);
	for (struct slot *slot = pool->slots; slot; slot = slot->next)
		if (slot->process == process)
			set_busy(slot, false);
}

size_t worker_pool_active_count(struct worker_pool *pool)
{
	size_t count = 0;

	AUTO_LOCK(&pool->lock);
	for (const struct slot *slot = pool->slots; slot; slot = slot->next)
		count += slot->is_busy || worker_process_pid(slot->process);
	return count;
}

void worker_pool_reap(struct worker_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	for (struct slot *slot = pool->slots; slot; slot = slot->next) {
		if (!is_free(slot) || !worker_process_has_exited(slot->process))
			continue;
		set_busy(slot, true);
		pthread_mutex_unlock(&pool->lock);
		worker_process_stop(slot->process);
		pthread_mutex_lock(&pool->lock);
		set_busy(slot, false);
	}
	pthread_mutex_unlock(&pool->lock);
}
