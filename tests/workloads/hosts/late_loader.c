/* A host that loads the collector by dlopen, as an interpreter would, so nothing is interposed. */
#include "tests/workloads/hosts/scenario.h"

#include <dlfcn.h>
#include <ringprof.h>
#include <signal.h>

#define CALL(library, name) ((__typeof__(name) *)dlsym(library, #name))

SPINNER(old_thread_work)
SPINNER(new_thread_work)
SPINNER(work)

static pthread_barrier_t started;

static void *old_thread(void *unused)
{
	pthread_barrier_wait(&started);
	old_thread_work(300);
	return unused;
}

static void *new_thread(void *unused)
{
	/* Wait for the collector to find this thread. Its first sample gives it a signal stack. */
	for (stack_t stack = {.ss_flags = SS_DISABLE}; stack.ss_flags & SS_DISABLE;
	     sigaltstack(NULL, &stack))
		spin_us(1000);
	new_thread_work(300);
	return unused;
}

static void *load_and_start(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);

	CHECK(library && CALL(library, ringprof_start)(NULL) == 0);
	return library;
}

/* load_late LIBRARY */
static void load_late(char **arguments)
{
	pthread_barrier_init(&started, NULL, 2);
	pthread_t old = start_thread(old_thread, NULL);
	void *library = load_and_start(arguments[0]);
	__typeof__(ringprof_stop) *stop = CALL(library, ringprof_stop);

	CHECK(dlclose(library) == 0);
	pthread_barrier_wait(&started);
	join_thread(start_thread(new_thread, NULL));
	join_thread(old);
	CHECK(stop() == 0 && count_lines("/proc/self/timers", "ID:") == 0);
	work(30);
}

static volatile sig_atomic_t ticks;

static void count_tick(int number)
{
	(void)number;
	ticks++;
}

/* takes_the_signal LIBRARY */
static void takes_the_signal(char **arguments)
{
	void *library = load_and_start(arguments[0]);
	sig_atomic_t before;

	signal(SIGPROF, count_tick);
	do {
		before = ticks;
		work(100);
	} while (ticks != before);
	CHECK(CALL(library, ringprof_stop)() == 0);
}

/* saves_and_restores LIBRARY */
static void saves_and_restores(char **arguments)
{
	void *library = load_and_start(arguments[0]);
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	signal(SIGPROF, signal(SIGPROF, SIG_IGN));
	sigprocmask(SIG_UNBLOCK, &all, NULL);
	work(200);
	CHECK(CALL(library, ringprof_stop)() == 0);
}

static void *last_thread(void *unused)
{
	printf("buffered 1\n");
	return unused;
}

static void *loading_thread(void *path)
{
	return load_and_start(path);
}

/* first_thread_leaves LIBRARY first|other: which thread loads it */
static void first_thread_leaves(char **arguments)
{
	if (strcmp(arguments[1], "first") == 0)
		load_and_start(arguments[0]);
	else
		join_thread(start_thread(loading_thread, arguments[0]));
	start_thread(last_thread, NULL);
	pthread_exit(NULL);
}

SCENARIO_MAIN(SCENARIO(load_late), SCENARIO(takes_the_signal), SCENARIO(saves_and_restores),
	      SCENARIO(first_thread_leaves))
