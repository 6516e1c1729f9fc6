/*
 * The wall-clock sampler: records where every thread spends its time, on the CPU or off it.
 *
 * Running time comes from the CPU timers. For the rest, the helper thread polls each thread from
 * outside, so a waiting thread is never signalled.
 */
#ifndef COLLECTOR_WALL_WALL_H
#define COLLECTOR_WALL_WALL_H

#include "collector/sampling/observer.h"
#include "shm/base/clock.h"

extern const struct timer_observer wall_observer;

/* The time between two rounds of polls, in a process that has long been idle. */
#define WALL_LONGEST_PAUSE_NS NS_PER_SECOND

/* Helper thread only. wall_poll_threads() does one round, and returns the time until the next.
 * `wake` makes the next come at once, and must be safe anywhere. */
void wall_polling_begin(unsigned filter_count);
uint64_t wall_poll_threads(void (*wake)(void));
void wall_polling_end(void);

/* Under the collector's lock. Writes all the time that has passed so far to the ring. */
void wall_flush(void);
/* In a forked child, before any timer is armed. */
void wall_after_fork(void);

#endif
