/*
 * staller: has workers that take turns at a lock. It does what each line of its input says, and
 * then prints "ok":
 *   stall   holds the lock in reload, inside a span, and first prints from when to when in Unix ns
 *   burn    uses CPU time in burn
 */
#include "collector/ringprof.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORKERS 3
#define STALL_US 500000
#define PAUSE_US 5000
#define BURN_NS 100000000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static long long read_ns(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void request(void)
{
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
}

static void *worker(void *unused)
{
	for (;;) {
		request();
		usleep(PAUSE_US);
	}
	return unused;
}

static void reload(void)
{
	usleep(STALL_US);
}

static void stall(void)
{
	RINGPROF_SCOPED_TAG("route", "/reload\xff");
	RINGPROF_SCOPED_TAG("user", "secret");

	pthread_mutex_lock(&lock);
	long long start_ns = read_ns(CLOCK_REALTIME);
	ringprof_span_set((const uint8_t *)"spanspan", NULL);
	reload();
	ringprof_span_set(NULL, NULL);
	printf("%lld %lld\n", start_ns, read_ns(CLOCK_REALTIME));
	pthread_mutex_unlock(&lock);
}

static void burn(void)
{
	long long end_ns = read_ns(CLOCK_THREAD_CPUTIME_ID) + BURN_NS;

	while (read_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
		;
}

int main(void)
{
	pthread_t thread;
	char line[16];

	for (int i = 0; i < WORKERS; i++)
		pthread_create(&thread, NULL, worker, NULL);
	while (fgets(line, sizeof line, stdin)) {
		if (strcmp(line, "stall\n") == 0)
			stall();
		else if (strcmp(line, "burn\n") == 0)
			burn();
		puts("ok");
		fflush(stdout);
	}
	return 0;
}
