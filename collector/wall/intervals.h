/*
 * Lays one thread's wall records end to end along its life, and writes them to the ring.
 *
 * A record is an interval: it ends at its timestamp, and is as long as its weight. Each takes the
 * next stretch after the thread's cursor, so records don't overlap and they add up to its lifetime.
 * The cursor trails the clock by the time that has no record yet, such as the CPU time since the
 * thread's last tick. Times here are on CLOCK_MONOTONIC.
 *
 * Call these functions in the thread's signal handler or under the collector's lock.
 */
#ifndef COLLECTOR_WALL_INTERVALS_H
#define COLLECTOR_WALL_INTERVALS_H

#include "collector/wall/observation.h"

/* Relaxed order is enough for these: each amount is taken exactly once, and guards no data. */
struct wall_cursor {
	_Atomic uint64_t position_ns;
	/* The length of the ticks that were placed ahead of it, and which it has yet to pass. */
	_Atomic uint64_t skipped_ns;
};

struct wall_interval {
	const char *state;
	uint64_t end_ns;
	uint64_t length_ns;
	bool is_open; /* see RECORD_STILL_WAITING */
};

/* How far a cursor may trail the clock: a sampling period, or the kernel's longest tick. */
uint64_t intervals_tolerance_ns(void);
/* Under the lock. Notices when the time of day has been set, or the machine has slept. */
void intervals_follow_clock(void);
/* Under the lock. Tells readers that the open waits were still going on at this time. */
void intervals_confirm_waits(uint64_t now_ns);

void cursor_init(struct wall_cursor *cursor, uint64_t start_ns);
/* These two take the next stretch, and return its end. */
uint64_t cursor_take(struct wall_cursor *cursor, uint64_t length_ns);
/* For time that ends now. If the helper thread has yet to record what came before it, the
 * stretch is placed by the clock, which leaves room for that. */
uint64_t cursor_take_tick(struct wall_cursor *cursor, uint64_t length_ns);
/* Under the lock, after a poll has recorded what came before such ticks. */
void cursor_pass_ticks(struct wall_cursor *cursor);

/* `rotation` is as for writer_append(). */
void interval_write(uint32_t tid, const struct observation_view *where,
		    struct wall_interval interval, uint32_t *rotation);

#endif
