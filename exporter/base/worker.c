#include "exporter/base/worker.h"
#include "shm/base/clock.h"

#define LONGEST_PAUSE_NS (10 * NS_PER_MS)

static void *run_jobs(void *argument)
{
	struct work_thread *thread = argument;

	pthread_setname_np(pthread_self(), thread->name);
	for (struct cds_wfcq_node *job; (job = queue_pop(&thread->jobs, -1)) != &thread->stop;) {
		thread->work(thread->context, job);
		thread->done++;
	}
	return NULL;
}

int work_thread_start(struct work_thread *thread, const char *name, work_function *work,
		      void *context)
{
	thread->name = name;
	thread->work = work;
	thread->context = context;

	int result = queue_init(&thread->jobs);
	if (result == 0)
		result = -pthread_create(&thread->thread, NULL, run_jobs, thread);
	if (result < 0)
		queue_fini(&thread->jobs);
	thread->started = result == 0;
	return result;
}

bool work_thread_stop(struct work_thread *thread, uint64_t deadline_ns)
{
	if (!thread->started)
		return true;
	if (!work_thread_wait(thread, deadline_ns))
		return false;
	queue_push(&thread->jobs, &thread->stop);
	pthread_join(thread->thread, NULL);
	queue_fini(&thread->jobs);
	thread->started = false;
	return true;
}

void work_thread_submit(struct work_thread *thread, struct cds_wfcq_node *job)
{
	thread->submitted++;
	queue_push(&thread->jobs, job);
}

uint64_t work_thread_backlog(const struct work_thread *thread)
{
	uint64_t done = thread->done;

	return thread->submitted - done;
}

bool work_thread_wait(const struct work_thread *thread, uint64_t deadline_ns)
{
	struct timespec pause = {.tv_nsec = NS_PER_MS / 10};
	uint64_t goal = thread->submitted;

	while (thread->done < goal) {
		if (clock_ns(CLOCK_MONOTONIC) >= deadline_ns)
			return false;
		nanosleep(&pause, NULL);
		if ((uint64_t)pause.tv_nsec < LONGEST_PAUSE_NS)
			pause.tv_nsec *= 2;
	}
	return true;
}
