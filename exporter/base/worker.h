/* A thread that does jobs in the order given, and can be waited for with a deadline. */
#ifndef EXPORTER_BASE_WORKER_H
#define EXPORTER_BASE_WORKER_H

#include "exporter/base/queue.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Put it first in the struct that holds the job's data. */
struct job {
	struct cds_wfcq_node node;
	void (*run)(struct job *job); /* takes the job */
};

/* All zeros is a worker that has not started. The functions below accept one, but for submit. */
struct worker_thread {
	struct queue jobs;
	struct cds_wfcq_node stop;
	const char *name;
	pthread_t thread;
	bool started;
	_Atomic uint64_t submitted;
	_Atomic uint64_t done;
};

int worker_thread_start(struct worker_thread *worker, const char *name);
/* Finishes the jobs that are waiting. Returns false when that takes past the deadline: the thread
 * then runs on, and nothing that it uses may be freed. */
bool worker_thread_stop(struct worker_thread *worker, uint64_t deadline_ns);

/* Any thread may call these three. Submitting never waits. */
void worker_thread_submit(struct worker_thread *worker, struct job *job,
			  void (*run)(struct job *job));
uint64_t worker_thread_backlog(const struct worker_thread *worker);
/* Whether the jobs submitted so far were done by the deadline, on CLOCK_MONOTONIC. */
bool worker_thread_wait(const struct worker_thread *worker, uint64_t deadline_ns);

#endif
