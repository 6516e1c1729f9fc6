/* Looks at one thread from outside, without disturbing it. Under the lock. */
#ifndef COLLECTOR_WALL_THREAD_POLL_H
#define COLLECTOR_WALL_THREAD_POLL_H

#include "collector/wall/accounting.h"
#include "collector/wall/task_files.h"

struct watched_thread {
	/* Its place in a queue of wall.c. */
	struct watched_thread *next;
	struct watched_thread *previous;
	struct watch_queue *queue; /* NULL when it is not being watched */

	/* On the monotonic clock. */
	uint64_t polled_ns;
	uint64_t last_ran_ns;
	uint64_t flush_at_ns;

	struct task_queueing queued; /* how much of the scheduler's counts is accounted for */
	bool knows_queued;
	uint64_t cpu_when_blocked_ns; /* its CPU clock when it was last seen blocked */
	uint64_t generation;          /* of what the current sighting took from the process */
	struct wall_account account;
};

struct poll_timing {
	uint64_t now_ns;
	uint64_t pause_ns; /* the usual time between two looks at a thread that is awake */
	bool is_dormant;   /* it has slept for long, and is looked at less often */
};

/* How much time may wait for a sample to cover it. */
static inline uint64_t poll_slack_ns(const struct poll_timing *timing)
{
	return 4 * timing->pause_ns;
}

/* The helper thread. False when the thread is gone. */
bool poll_thread(struct watched_thread *watched, const struct poll_timing *timing);
/* Any thread. Brings the ledger up to now by the clocks alone. */
void poll_thread_clocks(struct watched_thread *watched, uint64_t now_ns);

#endif
