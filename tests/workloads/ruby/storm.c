/*
 * CPU timers fire only on the kernel's tick, which is too seldom to find a race. Once this is
 * loaded, each thread also gets a wall-clock timer that sends what the collector's timer sends. The
 * weights are then meaningless.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MAX_TIMERS 64
#define PERIOD_NS 150000
#define ROUND_US 20000

static size_t copy_timers(timer_t timers[MAX_TIMERS])
{
	struct sigevent events[MAX_TIMERS];
	FILE *list = fopen("/proc/self/timers", "re");
	unsigned long value = 0;
	size_t found = 0;
	size_t made = 0;
	char line[128];

	while (list && found < MAX_TIMERS && fgets(line, sizeof line, list)) {
		if (strncmp(line, "signal: ", 8) == 0) {
			value = strtoul(strchr(line, '/') + 1, NULL, 16);
		} else if (strncmp(line, "notify: signal/tid.", 19) == 0) {
			events[found] = (struct sigevent){.sigev_notify = SIGEV_THREAD_ID,
							  .sigev_signo = SIGPROF,
							  .sigev_value.sival_ptr = (void *)value};
			events[found]._sigev_un._tid = (pid_t)strtol(line + 19, NULL, 10);
			found += events[found]._sigev_un._tid != gettid();
		}
	}
	if (list)
		fclose(list);
	for (size_t i = 0; i < found; i++)
		made += timer_create(CLOCK_MONOTONIC, &events[i], &timers[made]) == 0;
	return made;
}

static void *storm(void *unused)
{
	for (;;) {
		timer_t timers[MAX_TIMERS];
		size_t count = copy_timers(timers);
		const struct timespec period = {.tv_nsec = PERIOD_NS};

		for (size_t i = 0; i < count; i++)
			timer_settime(timers[i], 0, &(struct itimerspec){period, period}, NULL);
		usleep(ROUND_US);
		for (size_t i = 0; i < count; i++)
			timer_delete(timers[i]);
	}
	return unused;
}

void Init_storm(void);
void Init_storm(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, storm, NULL) != 0)
		abort();
}
