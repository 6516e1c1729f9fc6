/*
 * The worker processes of a symbol service. A request has a process to itself, so that one that
 * hangs or crashes affects no other. A second process starts only while the first is busy.
 *
 * Any thread may call these functions. The kernel kills a worker process when the thread that
 * started it ends; for another thread that is a kill from outside, and its request is repeated.
 */
#ifndef EXPORTER_SYMBOLIZE_WORKER_POOL_H
#define EXPORTER_SYMBOLIZE_WORKER_POOL_H

#include "exporter/symbolize/worker_process.h"

struct worker_pool;

/* Which process has a file open. All zeros for none. */
struct worker_affinity {
	pid_t pid;
	uint64_t open_ns; /* how long another process would take to open the file */
};

/* Copies `debug_path`. */
struct worker_pool *worker_pool_new(const struct setting_list *debug_path);
void worker_pool_free(struct worker_pool *pool);

/* A process for the caller alone, which may not be running yet. If the preferred one is busy, waits
 * for it, but no longer than opening the file again would take, or than half of the time to the
 * deadline. */
struct worker_process *worker_pool_acquire(struct worker_pool *pool,
					   struct worker_affinity preferred,
					   const _Atomic uint64_t *deadline_ns);
void worker_pool_release(struct worker_pool *pool, struct worker_process *process);

/* How many processes are running or acquired. */
size_t worker_pool_active_count(struct worker_pool *pool);
/* Reaps the processes that have exited. */
void worker_pool_reap(struct worker_pool *pool);

#endif
