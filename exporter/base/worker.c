#include "exporter/base/worker.h"
#include "shm/base/clock.h"

#include <urcu/compiler.h>

#define LONGEST_PAUSE_NS (10 * NS_PER_MS)

static void *run_jobs(void *argument)
{
	struct worker_thread *worker = argument;

	pthread_setname_np(pthread_self(), worker->name);
	for (struct cds_wfcq_node *node; (node = queue_pop(&worker->jobs, -1)) != &worker->stop;) {
		struct job *job = caa_container_of(node, struct job, node);

		job->run(job);
		worker->done++;
	}
	return NULL;
}

int worker_thread_start(struct worker_thread *worker, const char *name)
{
	int result = queue_init(&worker->jobs);

	worker->name = name;
	if (result == 0)
		result = -pthread_create(&worker->thread, NULL, run_jobs, worker);
	if (result < 0)
		queue_fini(&worker->jobs);
	worker->started = result == 0;
	return result;
}

bool worker_thread_stop(struct worker_thread *worker, uint64_t deadline_ns)
{
	if (!worker->started)
		return true;
	if (deadline_ns != UINT64_MAX && !worker_thread_wait(worker, deadline_ns))
		return false;
	queue_push(&worker->jobs, &worker->stop);
	pthread_join(worker->thread, NULL);
	queue_fini(&worker->jobs);
	worker->started = false;
	return true;
}

void worker_thread_submit(struct worker_thread *worker, struct job *job,
			  void (*run)(struct job *job))
{
	job->run = run;
	worker->submitted++;
	queue_push(&worker->jobs, &job->node);
}

uint64_t worker_thread_backlog(const struct worker_thread *worker)
{
	uint64_t done = worker->done; /* read first, so that the difference is never negative */

	return worker->submitted - done;
}

bool worker_thread_wait(const struct worker_thread *worker, uint64_t deadline_ns)
{
	struct timespec pause = {.tv_nsec = NS_PER_MS / 10};
	uint64_t goal = worker->submitted;

	while (worker->done < goal) {
		if (clock_ns(CLOCK_MONOTONIC) >= deadline_ns)
			return false;
		nanosleep(&pause, NULL);
		if ((uint64_t)pause.tv_nsec < LONGEST_PAUSE_NS)
			pause.tv_nsec *= 2;
	}
	return true;
}
