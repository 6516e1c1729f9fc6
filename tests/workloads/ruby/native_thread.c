/* Spends 100 ms in C on the thread that loads it, and as much on one that Ruby knows nothing of. */
#include "shm/clock.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

static __attribute__((noinline)) void spin_in_c(void)
{
	struct timespec now;
	uint64_t end_ns = 0;

	for (;;) {
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);

		uint64_t now_ns = now.tv_sec * NS_PER_SECOND + now.tv_nsec;
		end_ns = end_ns ? end_ns : now_ns + 100 * NS_PER_MS;
		if (now_ns > end_ns)
			return;
		for (volatile int i = 0; i < 100000; i++)
			continue;
	}
}

static void *native_main(void *unused)
{
	spin_in_c();
	return unused;
}

void Init_native_thread(void);
void Init_native_thread(void)
{
	pthread_t thread;

	spin_in_c();
	if (pthread_create(&thread, NULL, native_main, NULL) != 0 ||
	    pthread_join(thread, NULL) != 0)
		abort();
}
