/* Finds out from outside whether one thread is blocked, and where, without disturbing it. Call
 * these functions under the collector's lock. */
#ifndef COLLECTOR_WALL_THREAD_POLL_H
#define COLLECTOR_WALL_THREAD_POLL_H

#include "collector/wall/accounting.h"
#include "collector/wall/task_files.h"

struct watched_thread {
	/* Links for one of the two queues in wall.c. */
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
	uint64_t generation;          /* generation() when account.current was captured */
	struct wall_account account;
};

struct poll_timing {
	uint64_t now_ns;
	uint64_t pause_ns; /* the usual time between two polls of a thread that is awake */
	bool is_dormant;   /* the thread has slept for long, and is polled less often */
};

/* How much time a flush may hold back, in case a later sample covers it. */
static inline uint64_t poll_slack_ns(const struct poll_timing *timing)
{
	return 4 * timing->pause_ns;
}

/* Helper thread only. Updates the thread's account. Returns false when the thread is gone. */
bool poll_thread(struct watched_thread *watched, const struct poll_timing *timing);
/* Any thread. Brings the account up to date from the clocks alone, without reading the stack. */
void poll_thread_clocks(struct watched_thread *watched, uint64_t now_ns);

#endif
