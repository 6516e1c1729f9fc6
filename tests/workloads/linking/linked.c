/* A host that test_static_linking.py links in several ways, as a program and as a library. */
#include "tests/workloads/hosts/scenario.h"

#include <ringprof.h>
#include <semaphore.h>
#include <signal.h>

/* The collector uses these names internally. They must not clash with the program's. */
int thread_new, settings_set, recording, lock_run, libc, writer_append, error_set;

SPINNER(on_first_thread)
SPINNER(on_second_thread)
SPINNER(first_step)
SPINNER(second_step)
SPINNER(third_step)
SPINNER(fourth_step)

static void start(void)
{
	if (ringprof_start(NULL) < 0)
		fprintf(stderr, "%s\n", ringprof_last_error());
	CHECK(ringprof_unwinder());
}

static NAMED void change_tags(void)
{
	for (uint64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 100 * NS_PER_MS;
	     clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
		for (int i = 0; i < 100000; i++)
			ringprof_tag_set("role", "first");
}

static void *second_thread(void *unused)
{
	RINGPROF_SCOPED_TAG("role", "second");

	on_second_thread(200);
	return unused;
}

static void work(char **unused)
{
	(void)unused;
	start();
	CHECK(signal(SIGPROF, SIG_DFL) == SIG_DFL); /* fatal, unless we interpose it */
	CHECK(ringprof_tag_set("role", "first") == 0);
	join_thread(start_thread(second_thread, NULL));
	on_first_thread(100);
	change_tags();
	CHECK(ringprof_stop() == 0);
}

static NAMED void allocate(char **unused)
{
	(void)unused;
	start();
	CHECK(ringprof_tag_set("role", "heap") == 0);
	for (int i = 0; i < 100; i++) {
		void *volatile block = malloc(1000);

		free(block);
	}
	CHECK(ringprof_tag_unset("role") == 0 && ringprof_stop() == 0);
}

static sem_t to_worker;
static sem_t from_worker;

static void *take_steps(void *unused)
{
	uint64_t (*steps[])(uint64_t) = {first_step, second_step, third_step, fourth_step};

	for (size_t i = 0; i < COUNT_OF(steps); i++) {
		CHECK(sem_wait(&to_worker) == 0);
		CHECK(i != 2 || ringprof_tag_set("job", "own") == 0);
		steps[i](60);
		CHECK(ringprof_tags_restore(NULL) == 0 && sem_post(&from_worker) == 0);
	}
	return unused;
}

static void take_a_step(void)
{
	CHECK(sem_post(&to_worker) == 0 && sem_wait(&from_worker) == 0);
}

static void *spin_untagged(void *unused)
{
	on_second_thread(60);
	return unused;
}

static void tag_another_thread(char **unused)
{
	(void)unused;
	char value[16];

	CHECK(sem_init(&to_worker, 0, 0) == 0 && sem_init(&from_worker, 0, 0) == 0);
	start();
	pthread_t worker = start_thread(take_steps, NULL);
	for (int i = 0; i < 1000; i++) { /* far more values than a tag set holds */
		snprintf(value, sizeof value, "%d", i);
		CHECK(ringprof_thread_tag_add(worker, "turn", value) == 0);
	}
	CHECK(ringprof_thread_tag_add(worker, "job", "outer") == 0);
	CHECK(ringprof_thread_tag_add(worker, "job", "inner") == 0);
	CHECK(ringprof_thread_tag_remove(worker, "job", "never added") == 0);
	take_a_step();
	CHECK(ringprof_thread_tag_remove(worker, "job", "inner") == 0);
	take_a_step();
	take_a_step();
	CHECK(ringprof_thread_tag_remove(worker, "job", "outer") == 0);
	take_a_step();
	join_thread(worker);
	CHECK(ringprof_thread_tag_add(worker, "job", "late") == -ESRCH);
	join_thread(start_thread(spin_untagged, NULL));

	CHECK(ringprof_thread_tag_add(pthread_self(), "job", "forked") == 0);
	pid_t child = fork();
	if (child == 0) {
		on_first_thread(60);
		_exit(0);
	}
	CHECK(wait_for(child) == 0 && ringprof_stop() == 0);
}

SCENARIO_MAIN(SCENARIO(work), SCENARIO(allocate), SCENARIO(tag_another_thread))
