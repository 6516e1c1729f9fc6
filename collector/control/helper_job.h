/* A periodic job of the helper thread. Its functions run on that thread, without the lock. All but
 * `run` may be NULL. */
#ifndef COLLECTOR_CONTROL_HELPER_JOB_H
#define COLLECTOR_CONTROL_HELPER_JOB_H

#include "collector/base/kernel.h"

#include <stdint.h>

struct helper_job {
	/* Runs as the thread starts, while its creator waits. It runs again, after `end`, each time
	 * the thread is restarted. `filter_count` changes when the host may have installed a
	 * seccomp filter that we have not read, so that system calls must be probed again. */
	void (*begin)(unsigned filter_count);
	/* Runs at once, and then again after as many nanoseconds as it returns. */
	uint64_t (*run)(void);
	void (*end)(void);
	/* Runs on any thread, when profiling continues without the helper thread. */
	void (*abandon)(void);
};

/* The delay until this process's next once-a-second wake-up. Jobs that return it share one wake-up,
 * which costs more than most jobs do. Each process has its own phase. */
static inline uint64_t helper_job_until_next_second(void)
{
	uint64_t shifted_ns = kernel_clock_ns(CLOCK_MONOTONIC) + kernel_pid() * 37 * NS_PER_MS;

	return NS_PER_SECOND - shifted_ns % NS_PER_SECOND;
}

#endif
