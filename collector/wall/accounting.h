/*
 * One thread's account of wall time, and the records that it turns into.
 *
 * Clocks give the totals: running is the thread's CPU clock, runnable is the scheduler's count, and
 * blocked is the rest. Samples only share them out. Each look that finds the thread blocked gives
 * that stack a claim, and a settlement divides the blocked time in proportion to the claims.
 *
 * Under the lock, unless noted.
 */
#ifndef COLLECTOR_WALL_ACCOUNTING_H
#define COLLECTOR_WALL_ACCOUNTING_H

#include "collector/sampling/stack.h"

/* A stack and tags with which the thread was seen. The frames follow, then the tags. */
struct observation {
	uint64_t observed_ns;
	uint64_t runnable_ns; /* woken there, and waiting for a CPU */
	uint16_t frame_count;
	uint16_t tag_bytes;
	uint8_t flags;
	uint64_t frames[];
};

struct wall_account {
	/* Shared with the thread's handler. Relaxed: each amount is taken once, and orders nothing.
	 */
	_Atomic uint64_t running_charged_ns; /* on its CPU clock */
	_Atomic uint64_t preempted_ns;       /* runnable time that goes to the next tick's stack */
	/* Whoever sets the first may use the second, and last_tick. Nobody waits for it. */
	_Atomic bool is_last_tick_locked;
	uint64_t last_tick_ns;   /* when it came, or 0 */
	_Atomic bool has_ticked; /* since the last settlement */

	struct thread *thread;
	uint64_t cpu_ns;       /* its CPU clock at the last look */
	int64_t off_cpu_ns;    /* up to the last look, and not yet booked or called runnable */
	uint64_t unlocated_ns; /* of looks that could not tell where it was */
	struct observation
		*current; /* where it still is, unless its clock has moved; may be NULL */
	char name[STACK_THREAD_NAME_BYTES];
	uint32_t lane_rotation;
	uint32_t used_bytes;
	_Alignas(struct observation) uint8_t observations[24 * 1024];
	/* For runnable time that no next tick comes to take. */
	_Alignas(struct observation) uint8_t last_tick[4096];
};

void wall_account_init(struct wall_account *account, struct thread *thread);

/* Finds or adds. `tags` are a record's, without the state. NULL when it takes a settlement to make
 * room, with `current` cleared. */
struct observation *wall_account_observe(struct wall_account *account,
					 const struct stack_trace *trace, const uint8_t *tags,
					 size_t tag_bytes);

/* Writes what has gathered. Up to `slack_ns` that no sample covers may wait for one. */
void wall_account_flush(struct wall_account *account, uint64_t slack_ns, bool is_final);

/* In the thread's handler. */
void wall_account_charge_tick(struct wall_account *account, const struct stack_trace *trace,
			      const struct tag_set *own);

#endif
