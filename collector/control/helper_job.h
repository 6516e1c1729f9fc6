/* Work that the helper thread does now and then. It runs on that thread, without the lock. Only
 * `run` must be given. */
#ifndef COLLECTOR_CONTROL_HELPER_JOB_H
#define COLLECTOR_CONTROL_HELPER_JOB_H

#include "collector/base/kernel.h"

#include <stdint.h>

struct helper_job {
	/* Whoever started the thread waits for it. It comes again, after `end`, when the thread has
	 * stepped aside. `filter_count` changes when a seccomp filter may have come that we have
	 * not read, so that system calls must be probed anew. */
	void (*begin)(unsigned filter_count);
	/* Runs at once, and then again after as many nanoseconds as it returns. */
	uint64_t (*run)(void);
	void (*end)(void);
	/* On any thread: profiling goes on, but without the helper thread. */
	void (*abandon)(void);
};

/* Duties that pause for this long share one wake-up, which costs more than most of them do. Each
 * process has its own phase. */
static inline uint64_t helper_job_until_next_second(void)
{
	uint64_t shifted_ns = kernel_clock_ns(CLOCK_MONOTONIC) + kernel_pid() * 37 * NS_PER_MS;

	return NS_PER_SECOND - shifted_ns % NS_PER_SECOND;
}

#endif
