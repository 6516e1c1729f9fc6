/* Looks at one thread from outside, without disturbing it. Under the lock. */
#ifndef COLLECTOR_WALL_LOOK_H
#define COLLECTOR_WALL_LOOK_H

#include "collector/wall/ledger.h"
#include "collector/wall/task_files.h"

struct watched_thread {
	/* Its place in a queue of wall.c. */
	struct watched_thread *next;
	struct watched_thread *previous;
	struct watch_queue *queue; /* NULL when it is not being watched */

	/* On the monotonic clock. */
	uint64_t looked_ns;
	uint64_t last_ran_ns;
	uint64_t settle_at_ns;

	struct task_queueing queued; /* how much of the scheduler's counts is accounted for */
	bool knows_queued;
	uint64_t cpu_when_blocked_ns; /* its CPU clock when it was last seen blocked */
	uint64_t generation;          /* of what the current sighting took from the process */
	struct ledger ledger;
};

struct look {
	uint64_t now_ns;
	uint64_t pause_ns; /* the usual time between two looks at a thread that is awake */
	bool is_dormant;   /* it has slept for long, and is looked at less often */
};

/* How much time may wait for a sample to cover it. */
static inline uint64_t look_slack_ns(const struct look *look)
{
	return 4 * look->pause_ns;
}

/* The helper thread. False when the thread is gone. */
bool look_at(struct watched_thread *watched, const struct look *look);
/* Any thread. Brings the ledger up to now by the clocks alone. */
void look_at_clocks(struct watched_thread *watched, uint64_t now_ns);

#endif
