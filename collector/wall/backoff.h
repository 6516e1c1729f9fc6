/*
 * Spaces the polls out while no thread of the process does anything. A wake-up of the helper thread
 * costs far more than the polls that it makes, and a machine may have hundreds of idle hosts.
 */
#ifndef COLLECTOR_WALL_BACKOFF_H
#define COLLECTOR_WALL_BACKOFF_H

#include "collector/wall/thread_poll.h"

/* Under the lock, these three. */
void backoff_reset(uint64_t now_ns);
void backoff_note(enum thread_activity activity, uint64_t now_ns);
/* After a round of polls. Returns the time until the next, or 0 if it is not to be put off. `wake`
 * makes that round come at once, and must be safe anywhere. */
uint64_t backoff_pause_ns(uint64_t now_ns, uint64_t usual_ns, void (*wake)(void));

/* The rest is safe anywhere. These two are only for backoff_rouse(), which a span must afford. */
extern _Atomic(void (*)(void)) backoff_wake; /* set only during a back-off */
void backoff_end(void);

/* The calling thread is at work, so polls must resume. */
static inline void backoff_rouse(void)
{
	/* Relaxed: missing the start of a back-off costs only its first, short pause. */
	if (__builtin_expect(atomic_load_explicit(&backoff_wake, memory_order_relaxed) != NULL, 0))
		backoff_end();
}

/* When that last ended a back-off, on CLOCK_MONOTONIC, or 0. */
uint64_t backoff_roused_ns(void);
bool backoff_is_on(void);
/* When a thread last ran, if it is on and there has not even been a heartbeat for seconds. Else 0.
 */
uint64_t backoff_still_since_ns(void);

#endif
