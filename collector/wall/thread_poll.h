/* Finds out from outside whether one thread is blocked, and where, without disturbing it. Call
 * these functions under the collector's lock. */
#ifndef COLLECTOR_WALL_THREAD_POLL_H
#define COLLECTOR_WALL_THREAD_POLL_H

#include "collector/wall/task_files.h"
#include "collector/wall/waiting_time.h"

/* Times are on the monotonic clock, unless they are of its CPU clock. */
struct watched_thread {
	/* For wall.c: the links of one of its two queues, and the thread's next periodic write. */
	struct watched_thread *next;
	struct watched_thread *previous;
	struct watch_queue *queue; /* NULL when it is not being watched */
	uint64_t refresh_at_ns;

	uint64_t polled_ns;
	uint64_t last_ran_ns;         /* the last poll that found that it had run */
	uint64_t ran_after_ns;        /* the poll before that one */
	uint64_t cpu_ns;              /* its CPU clock at the last poll */
	uint64_t cpu_when_blocked_ns; /* and when it was last seen blocked */
	struct task_queueing queued;  /* how much of the scheduler's counts is accounted for */
	bool knows_queued;
	uint64_t generation; /* generation() when waiting.current was captured */

	struct wall_thread owner;
	struct busy_time busy;
	struct waiting_time waiting;
};

struct poll_timing {
	uint64_t now_ns;
	uint64_t pause_ns;  /* the planned time since the last round of polls */
	uint64_t roused_ns; /* when a thread last ended a back-off, or 0 */
	bool checks_waking; /* it is worth a read of /proc to see if the thread waits for a CPU */
	bool is_dormant;    /* the thread has slept for long, and is polled less often */
};

/* What a thread has done since the last poll. */
enum thread_activity {
	ACTIVITY_NONE,
	ACTIVITY_HEARTBEAT, /* it woke for a moment after a long wait, and waits at the same stack
			     */
	ACTIVITY_WORK,
	ACTIVITY_GONE,
};

/* Returns false when the thread is gone. */
bool poll_begin(struct watched_thread *watched, struct thread *thread, uint64_t now_ns);
/* Helper thread only. Accounts for the time since the last poll. */
enum thread_activity poll_thread(struct watched_thread *watched, const struct poll_timing *timing);
/* When a thread last turned out to have waited long for a CPU, or 0. */
uint64_t poll_last_contention_ns(void);
/* Writes what has been held back for about a second. */
void poll_refresh(struct watched_thread *watched);
/* Any thread. Writes all the time so far, by the clocks alone and without reading the stack. With
 * `goes_on`, a wait that the thread is still in stays open. */
void poll_flush(struct watched_thread *watched, uint64_t now_ns, bool goes_on);

#endif
