/*
 * Records the wall time in which one thread was running, or was preempted. Its ticks say where.
 *
 * Call these functions under the collector's lock, unless noted.
 */
#ifndef COLLECTOR_WALL_BUSY_TIME_H
#define COLLECTOR_WALL_BUSY_TIME_H

#include "collector/wall/intervals.h"

/* What the two halves of a thread's account share: this one, and waiting_time.h. */
struct wall_thread {
	struct thread *thread;
	struct wall_cursor cursor;
	uint32_t lane_rotation;
	char name[STACK_THREAD_NAME_BYTES];
};

/* Writes time that has no stack as [unsampled], under the thread's start routine. */
void wall_write_unsampled(struct wall_thread *owner, struct wall_interval interval);

struct busy_time {
	/* Shared with the thread's signal handler. Relaxed order is enough: each amount is taken
	 * exactly once, and no other data depends on it. */
	_Atomic uint64_t charged_ns;   /* its CPU clock is recorded up to here */
	_Atomic uint64_t preempted_ns; /* runnable time that goes to the next tick's stack */
	_Atomic bool has_ticked;       /* since the last flush */
	/* A try-lock that guards last_tick_ns and last_tick. Nobody ever waits for it. */
	_Atomic bool is_last_tick_locked;
	uint64_t last_tick_ns; /* when the last tick came, or 0 */
	/* The last tick's stack and tags. It gets the time that can't wait for the next. */
	_Alignas(struct observation) uint8_t last_tick[4096];
};

void busy_time_init(struct busy_time *busy, uint64_t cpu_ns);
void busy_time_add_preempted(struct busy_time *busy, uint64_t length_ns);
/* For a thread that has begun to wait, with this CPU clock. Its waits are placed early by the time
 * that it has no record for, so if that is well over `most_ns`, some is recorded without a tick. */
void busy_time_limit(struct busy_time *busy, struct wall_thread *owner, uint64_t cpu_ns,
		     uint64_t most_ns);
/* Records what no tick has, up to `cpu_ns` on the thread's CPU clock. Unless `is_final`, it leaves
 * as much as a tick may still come for. */
void busy_time_flush(struct busy_time *busy, struct wall_thread *owner, uint64_t cpu_ns,
		     bool is_final);

/* In the thread's signal handler. Charges its running and preempted time to this stack. */
void busy_time_charge_tick(struct busy_time *busy, struct wall_thread *owner,
			   const struct stack_trace *trace, const struct tag_set *own);

#endif
