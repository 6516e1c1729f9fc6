/*
 * Turns the polls of one thread into its waits, and records them as intervals.
 *
 * How long the thread was blocked between two polls comes from clocks, and is exact. The polls only
 * decide which wait gets that time:
 * - A *long* wait is one in which two polls found the thread, with no running in between. It gets
 *   the blocked time from its first edge to its last.
 * - A *brief* wait, which only one poll saw, is a sample. It stands for the many like it that no
 *   poll saw, so it gets as much time as lies between two polls.
 *
 * Call these functions under the collector's lock.
 */
#ifndef COLLECTOR_WALL_WAITING_TIME_H
#define COLLECTOR_WALL_WAITING_TIME_H

#include "collector/wall/busy_time.h"

/* Other files may read `unassigned_ns`, `current`, `is_long` and `has_woken`. */
struct waiting_time {
	int64_t unassigned_ns; /* time off the CPU that has no place among the records yet */

	struct observation *current; /* where the last poll found it blocked, or NULL */
	bool is_long;
	bool has_woken;     /* the thread is still at that stack, but waits for a CPU */
	bool is_open;       /* the last record of it says that it goes on */
	uint64_t earned_ns; /* if it turns out to be brief */
	uint64_t held_ns;   /* the part of it that has its place, but is not written yet */
	uint64_t held_end_ns;

	struct observation *last_brief; /* gets the blocked time that no other wait can, or NULL */
	uint64_t last_brief_ns;         /* when it was seen */
	uint64_t owed_ns;               /* what brief waits earned, and there was no time for yet */

	uint64_t woken_ns; /* runnable time after waking, too short for a record so far */

	/* Where `current` and `last_brief` lie. The small one comes first, so that a thread with
	 * usual stacks touches few pages. */
	_Alignas(struct observation) uint8_t small_slot[4096];
	_Alignas(struct observation) uint8_t large_slot[OBSERVATION_MAX_BYTES];
};

/* What a poll found, when the thread has run since the one before. */
struct poll_result {
	uint64_t now_ns;
	uint64_t elapsed_ns; /* since the poll before */
	uint64_t blocked_ns; /* of that */
	/* The part of it that came before the thread woke, if we know. Otherwise 0. */
	uint64_t asleep_ns;
	uint64_t woken_ns; /* spent waiting for a CPU after waking */
	/* The scheduler counts a wait for a CPU only when it ends, and one may be this long so far.
	 */
	uint64_t maybe_runnable_ns;
	/* The helper thread was stopped or starved, and saw nothing meanwhile. */
	bool was_stalled;
	const struct observation_view *found; /* NULL unless it is blocked now */
	bool is_back;                         /* which is where the poll before found it */
};

void waiting_time_init(struct waiting_time *waiting);
/* A poll comes in three steps. First the time off the CPU is added, which may be negative, since
 * the two clocks are not read at one instant. */
void waiting_time_add(struct waiting_time *waiting, int64_t off_cpu_ns);
/* Then up to `wanted_ns` is taken out again, as runnable. Returns the part that is the caller's to
 * record. If it records a part itself, it sets *recorded_ns. */
uint64_t waiting_time_take_runnable(struct waiting_time *waiting, struct wall_thread *owner,
				    uint64_t wanted_ns, uint64_t *recorded_ns);
/* Then one of these three. The first two are for a thread that has not run since it was found
 * blocked: it still is, or it has woken and waits for a CPU. */
void waiting_time_extend(struct waiting_time *waiting, struct wall_thread *owner);
void waiting_time_note_woken(struct waiting_time *waiting, struct wall_thread *owner);
void waiting_time_change(struct waiting_time *waiting, struct wall_thread *owner,
			 const struct poll_result *poll);

/* Writes what is held of the current wait, which stays open. */
void waiting_time_refresh(struct waiting_time *waiting, struct wall_thread *owner);
/* Writes all the time so far. A wait that this closes is opened again by the next poll. */
void waiting_time_flush(struct waiting_time *waiting, struct wall_thread *owner, uint64_t now_ns,
			bool stays_open);

#endif
