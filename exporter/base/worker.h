/* A thread that does jobs in order, and can be waited for with a deadline. */
#ifndef EXPORTER_BASE_WORKER_H
#define EXPORTER_BASE_WORKER_H

#include "exporter/base/queue.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Takes the job. */
typedef void work_function(void *context, struct cds_wfcq_node *job);

struct work_thread {
	struct queue jobs;
	struct cds_wfcq_node stop;
	const char *name;
	work_function *work;
	void *context;
	pthread_t thread;
	bool started;
	_Atomic uint64_t submitted;
	_Atomic uint64_t done;
};

/* On all zeros, which other threads may already wait for. */
int work_thread_start(struct work_thread *thread, const char *name, work_function *work,
		      void *context);
/* Finishes the jobs that are waiting. False when that takes past the deadline: the thread then
 * runs on, and nothing that it uses may be freed. Accepts all zeros. */
bool work_thread_stop(struct work_thread *thread, uint64_t deadline_ns);

/* Any thread; never waits. */
void work_thread_submit(struct work_thread *thread, struct cds_wfcq_node *job);
uint64_t work_thread_backlog(const struct work_thread *thread);
/* Whether the jobs submitted so far were done by the deadline, on CLOCK_MONOTONIC. */
bool work_thread_wait(const struct work_thread *thread, uint64_t deadline_ns);

#endif
