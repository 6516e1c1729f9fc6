/*
 * The clock for the starts of spans. Reading CLOCK_REALTIME is half of what a span costs. So for a
 * millisecond after each reading, a thread works out the time from the processor's counter instead.
 *
 * It does so only while the counter has kept a steady pace against the clock. If the thread moves
 * to a processor whose counter disagrees, the result is off by that millisecond at most.
 */
#ifndef COLLECTOR_SPANS_START_CLOCK_H
#define COLLECTOR_SPANS_START_CLOCK_H

#include "collector/base/kernel.h"
#include "collector/sampling/thread.h"

static inline uint64_t start_clock_ticks(void)
{
#ifdef __x86_64__
	return __builtin_ia32_rdtsc();
#else
	uint64_t ticks;

	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
	return ticks;
#endif
}

/* Reads the real clock, and compares the counter with it. */
__attribute__((cold)) uint64_t start_clock_sync(struct start_clock *clock);

/* On the clock's own thread. Close readings are all different, and in order. */
static inline __attribute__((always_inline)) uint64_t start_clock_ns(struct start_clock *clock)
{
	/* Without the fast clock, reading the counter may fault. */
	uint64_t ticks =
		kernel_has_fast_clock() ? start_clock_ticks() - clock->base_ticks : UINT64_MAX;
	uint64_t now_ns = ticks < clock->usable_ticks ? clock->base_ns + (ticks * clock->pace >> 32)
						      : start_clock_sync(clock);

	if (clock->last_ns - now_ns < NS_PER_MS)
		now_ns = clock->last_ns + 1;
	clock->last_ns = now_ns;
	return now_ns;
}

#endif
