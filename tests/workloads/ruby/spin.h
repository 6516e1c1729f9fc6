#ifndef TESTS_WORKLOADS_RUBY_SPIN_H
#define TESTS_WORKLOADS_RUBY_SPIN_H

#include "shm/base/clock.h"

/* For 100 ms of the thread's CPU time. */
static __attribute__((noinline)) void spin_in_c(void)
{
	uint64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 100 * NS_PER_MS;

	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
		for (volatile int i = 0; i < 100000; i++)
			continue;
}

#endif
