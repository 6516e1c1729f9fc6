/*
 * Divides one thread's wall time among its stacks, and writes the result to the ring.
 *
 * The totals come from clocks: running time is the thread's CPU clock, runnable time is the
 * scheduler's count, and blocked time is the rest. Samples only decide which stacks get that time.
 * Each poll that finds the thread blocked adds the time since the previous poll to the stack that
 * it saw. A flush then divides the blocked time among the stacks, in proportion to those sums.
 *
 * Call these functions under the collector's lock, unless noted.
 */
#ifndef COLLECTOR_WALL_ACCOUNTING_H
#define COLLECTOR_WALL_ACCOUNTING_H

#include "collector/sampling/stack.h"

/* A stack and tags that the thread was seen with. In memory, the tags follow the frames. */
struct observation {
	uint64_t observed_ns;
	uint64_t runnable_ns; /* time spent waiting for a CPU after waking at this stack */
	uint16_t frame_count;
	uint16_t tag_bytes;
	uint8_t flags;
	uint64_t frames[];
};

/* Other files may read `thread`, `cpu_ns`, `off_cpu_ns`, `current` and `name`. They change nothing
 * here, or in an observation, but through the functions below. */
struct wall_account {
	/* Shared with the thread's signal handler. Relaxed order is enough: each amount is taken
	 * exactly once, and no other data depends on it. */
	_Atomic uint64_t running_charged_ns; /* its CPU clock is recorded up to here */
	_Atomic uint64_t preempted_ns;       /* runnable time that goes to the next tick's stack */
	/* A try-lock that guards last_tick_ns and last_tick. Nobody ever waits for it. */
	_Atomic bool is_last_tick_locked;
	uint64_t last_tick_ns;   /* when the last tick came, or 0 */
	_Atomic bool has_ticked; /* since the last flush */

	struct thread *thread;
	uint64_t cpu_ns;       /* its CPU clock at the last poll */
	int64_t off_cpu_ns;    /* up to the last poll; not yet recorded or found to be runnable */
	uint64_t unlocated_ns; /* like observed_ns, for polls that got no stack */
	struct observation *current; /* where it is blocked until its CPU clock moves, or NULL */
	char name[STACK_THREAD_NAME_BYTES];
	uint32_t lane_rotation;
	uint32_t used_bytes;
	_Alignas(struct observation) uint8_t observations[24 * 1024];
	/* The last tick's stack and tags. It gets the runnable time if no further tick comes. */
	_Alignas(struct observation) uint8_t last_tick[4096];
};

void wall_account_init(struct wall_account *account, struct thread *thread);

/* Returns the observation for this stack and these tags, and adds it if it is new. `tags` are a
 * record's tags, without thread_state. When the account is full, clears `current` and returns NULL:
 * flush, then try again. */
struct observation *wall_account_observe(struct wall_account *account,
					 const struct stack_trace *trace, const uint8_t *tags,
					 size_t tag_bytes);

void wall_account_set_current(struct wall_account *account, struct observation *current);
void wall_account_read_name(struct wall_account *account);

/* Moves on to a poll that came `elapsed_ns` after the last. Returns the time off the CPU. */
uint64_t wall_account_advance(struct wall_account *account, uint64_t elapsed_ns, uint64_t cpu_ns);
/* Adds to a stack's share of the blocked time, or with NULL to the share that has no stack. */
void wall_account_add_blocked(struct wall_account *account, struct observation *stack,
			      uint64_t observed_ns);
/* Moves `waited_ns` from blocked time to runnable time. Of that, `woken_ns` goes to the stack where
 * the thread woke, and the rest to the next tick's. `woken_in` may be NULL if `woken_ns` is 0. */
void wall_account_add_runnable(struct wall_account *account, uint64_t waited_ns,
			       struct observation *woken_in, uint64_t woken_ns);

/* Writes the accumulated time to the ring. Unless `is_final`, up to `slack_ns` that no sample
 * covers is held back, in case a later sample does. */
void wall_account_flush(struct wall_account *account, uint64_t slack_ns, bool is_final);

/* In the thread's signal handler. Charges its running and preempted time to this stack. */
void wall_account_charge_tick(struct wall_account *account, const struct stack_trace *trace,
			      const struct tag_set *own);

#endif
