/*
 * A perf event on a thread's task clock, which signals the thread at a rate that the kernel's tick
 * does not limit. Async-signal-safe, and leaves errno alone.
 *
 * It counts only ticks that fall in user code. That needs no privileges, and a signal that is
 * raised in user code can't fail a system call with EINTR.
 */
#ifndef SHM_BASE_TASK_CLOCK_H
#define SHM_BASE_TASK_CLOCK_H

#include "shm/base/clock.h"

#include <stdint.h>

#define TASK_CLOCK_USUAL_TICK_NS (4 * NS_PER_MS)

/* Negated, like an errno. No errno has these values. */
enum task_clock_error {
	TASK_CLOCK_NO_PAGE = 210,
	TASK_CLOCK_REAL_TIME_KERNEL,
};

struct task_clock_plan {
	uint32_t tid; /* of this process */
	uint32_t rate_hz;
	int signal;      /* its si_code is POLL_IN */
	uint32_t budget; /* unless 0, it stops after this many signals, the last with POLL_HUP */
};

/* Uses a descriptor for a moment. From then on only the mapping at `page` keeps the event alive. A
 * forked child does not inherit it, and exec ends it. Returns 0 or a negated error. */
int task_clock_start(const struct task_clock_plan *plan, void **page);
void task_clock_stop(void *page);
/* The likely cause of an error of task_clock_start(), for a message. */
const char *task_clock_error_text(int error);

/* The time between two of the kernel's ticks, which is as often as a CPU timer can fire. */
uint64_t task_clock_kernel_tick_ns(void);

#endif
