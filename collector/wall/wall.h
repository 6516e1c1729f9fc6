/*
 * The wall-clock profile: where every thread spends its time, on the CPU or off it. Running time
 * comes from the CPU timers. For the rest the helper thread looks at each thread from outside, so
 * no thread is ever signalled for it.
 */
#ifndef COLLECTOR_WALL_WALL_H
#define COLLECTOR_WALL_WALL_H

#include "collector/sampling/observer.h"

extern const struct timer_observer wall_observer;

/* The helper thread's duty. */
void wall_polling_begin(unsigned filter_count);
uint64_t wall_poll_threads(void);
void wall_polling_end(void);

/* Under the lock. Writes all the time up to now to the ring. */
void wall_flush(void);
/* In a forked child, before any timer is armed. */
void wall_after_fork(void);

#endif
