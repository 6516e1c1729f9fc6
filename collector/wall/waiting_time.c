#include "collector/wall/waiting_time.h"
#include "collector/base/kernel.h"

#include <sys/param.h>

/* An older brief wait is too stale to be charged with time. */
#define RECENT_WAIT_NS (2 * NS_PER_SECOND)
/* Shorter times are saved up, so that they don't double the number of records. */
#define MIN_WOKEN_NS (2 * NS_PER_MS)
#define MIN_OWED_NS NS_PER_MS

void waiting_time_init(struct waiting_time *waiting)
{
	memset(waiting, 0, offsetof(struct waiting_time, small_slot));
}

void waiting_time_add(struct waiting_time *waiting, int64_t off_cpu_ns)
{
	waiting->unassigned_ns += off_cpu_ns;
}

/* The unassigned time, less what is to be kept back. */
static uint64_t spare_ns(const struct waiting_time *waiting, uint64_t kept_ns)
{
	return waiting->unassigned_ns > (int64_t)kept_ns
		       ? (uint64_t)waiting->unassigned_ns - kept_ns
		       : 0;
}

static void write_at(struct wall_thread *owner, struct observation *where,
		     struct wall_interval interval)
{
	struct observation_view view = observation_view(where);

	interval_write(owner->thread->tid, &view, interval, &owner->lane_rotation);
}

/* A record of no length still closes a wait. */
static void write_held(struct waiting_time *waiting, struct wall_thread *owner, bool stays_open)
{
	if (!waiting->held_ns && (stays_open || !waiting->is_open))
		return;
	write_at(owner, waiting->current,
		 (struct wall_interval){"blocked", waiting->held_end_ns, waiting->held_ns,
					stays_open});
	waiting->held_ns = 0;
	waiting->is_open = stays_open;
}

/* Gives unassigned time to the current wait. */
static void hold(struct waiting_time *waiting, struct wall_thread *owner, uint64_t length_ns)
{
	if (length_ns == 0)
		return;

	uint64_t end_ns = cursor_take(&owner->cursor, length_ns);
	/* Another record has come in between, which for a reader has closed the wait. */
	if (end_ns - length_ns != waiting->held_end_ns) {
		waiting->is_open = false;
		write_held(waiting, owner, false);
	}
	waiting->unassigned_ns -= (int64_t)length_ns;
	waiting->held_ns += length_ns;
	waiting->held_end_ns = end_ns;
}

/* Gives unassigned time to a wait that has ended, or with NULL to none. */
static void charge(struct waiting_time *waiting, struct wall_thread *owner,
		   struct observation *where, uint64_t length_ns)
{
	if (length_ns == 0)
		return;

	struct wall_interval interval = {where ? "blocked" : "unknown",
					 cursor_take(&owner->cursor, length_ns), length_ns, false};
	waiting->unassigned_ns -= (int64_t)length_ns;
	if (where)
		write_at(owner, where, interval);
	else
		wall_write_unsampled(owner, interval);
}

static struct observation *recent_brief(const struct waiting_time *waiting, uint64_t now_ns)
{
	return now_ns - waiting->last_brief_ns < RECENT_WAIT_NS ? waiting->last_brief : NULL;
}

static void write_woken(struct waiting_time *waiting, struct wall_thread *owner,
			struct observation *where)
{
	struct wall_interval interval = {"runnable", cursor_take(&owner->cursor, waiting->woken_ns),
					 waiting->woken_ns, false};

	if (where && interval.length_ns)
		write_at(owner, where, interval);
	else
		wall_write_unsampled(owner, interval);
	waiting->woken_ns = 0;
}

uint64_t waiting_time_take_runnable(struct waiting_time *waiting, struct wall_thread *owner,
				    uint64_t wanted_ns, uint64_t *recorded_ns)
{
	uint64_t taken_ns = MIN(wanted_ns, spare_ns(waiting, 0));
	/* A thread that has woken and waits for a CPU looks the same to a poll as one that is still
	 * blocked, so the end of the held time may be runnable too. */
	uint64_t late_ns = MIN(wanted_ns - taken_ns, waiting->held_ns);

	waiting->unassigned_ns -= (int64_t)taken_ns;
	if (late_ns < MIN_WOKEN_NS)
		return taken_ns;

	uint64_t end_ns = waiting->held_end_ns;
	waiting->held_ns -= late_ns;
	waiting->held_end_ns -= late_ns;
	waiting->is_open = false;
	write_held(waiting, owner, false);
	write_at(owner, waiting->current,
		 (struct wall_interval){"runnable", end_ns, late_ns, false});
	*recorded_ns = late_ns;
	return taken_ns;
}

void waiting_time_extend(struct waiting_time *waiting, struct wall_thread *owner)
{
	cursor_pass_ticks(&owner->cursor);
	if (!waiting->is_long && waiting->last_brief && waiting->owed_ns >= MIN_OWED_NS) {
		uint64_t paid_ns = MIN(waiting->owed_ns, spare_ns(waiting, 0));

		charge(waiting, owner, waiting->last_brief, paid_ns);
		waiting->owed_ns -= paid_ns;
	}
	waiting->is_long = true;
	hold(waiting, owner, spare_ns(waiting, 0));
	if (!waiting->is_open)
		write_held(waiting, owner, true);
}

/* How much of the held time was runnable is known only once the thread runs. So the wait is closed
 * where its last record ended. */
void waiting_time_note_woken(struct waiting_time *waiting, struct wall_thread *owner)
{
	if (waiting->is_open)
		write_at(owner, waiting->current,
			 (struct wall_interval){"blocked", waiting->held_end_ns - waiting->held_ns,
						0, false});
	waiting->is_open = false;
	waiting->has_woken = true;
}

/* The thread has hardly run, and is back at the same stack. One record can cover many such waits.
 */
static void repeat_wait(struct waiting_time *waiting, struct wall_thread *owner)
{
	hold(waiting, owner, spare_ns(waiting, 0));
	if (waiting->woken_ns >= 2 * MIN_WOKEN_NS) {
		waiting->is_open = false;
		write_held(waiting, owner, false);
		write_woken(waiting, owner, waiting->current);
	} else if (!waiting->is_open) {
		write_held(waiting, owner, true);
	}
}

/* `kept_ns` is the share of the wait that the poll has found. */
static void end_wait(struct waiting_time *waiting, struct wall_thread *owner,
		     const struct poll_result *poll, uint64_t kept_ns)
{
	uint64_t tolerance_ns = intervals_tolerance_ns();
	uint64_t length_ns = spare_ns(waiting, kept_ns);
	uint64_t earned_ns = waiting->owed_ns + waiting->earned_ns + poll->elapsed_ns / 2;

	if (poll->was_stalled)
		length_ns = MIN(length_ns, tolerance_ns);
	else if (!waiting->is_long && !poll->asleep_ns && length_ns > earned_ns)
		length_ns -= MIN(length_ns - earned_ns, tolerance_ns);
	hold(waiting, owner, length_ns);
	write_held(waiting, owner, false);
	if (waiting->is_long || waiting->woken_ns >= MIN_WOKEN_NS)
		write_woken(waiting, owner, waiting->current);
	if (!waiting->is_long) {
		waiting->last_brief = waiting->current;
		waiting->last_brief_ns = poll->now_ns;
		uint64_t unpaid_ns = earned_ns - MIN(earned_ns, length_ns);
		waiting->owed_ns = MIN(unpaid_ns, tolerance_ns);
	}
	waiting->current = NULL;
}

static void begin_wait(struct waiting_time *waiting, const struct observation_view *found)
{
	bool takes_small = (uint8_t *)waiting->last_brief != waiting->small_slot &&
			   OBSERVATION_BYTES(found->trace.count, (size_t)found->tag_bytes) <=
				   sizeof waiting->small_slot;

	waiting->current =
		(struct observation *)(takes_small ? waiting->small_slot : waiting->large_slot);
	if (waiting->last_brief == waiting->current)
		waiting->last_brief = NULL;
	waiting->is_open = false;
	observation_fill(waiting->current, found);
}

/* How much of the poll's blocked time the wait that it found may have had. Between two waits, the
 * change came halfway for all we know. */
static uint64_t share_of_found(const struct waiting_time *waiting, const struct poll_result *poll)
{
	if (!poll->found)
		return 0;
	if (poll->was_stalled)
		return MIN(poll->blocked_ns, intervals_tolerance_ns());
	if (!waiting->current)
		return poll->blocked_ns;
	return poll->asleep_ns ? poll->blocked_ns - MIN(poll->blocked_ns, poll->asleep_ns)
			       : poll->blocked_ns / 2;
}

void waiting_time_change(struct waiting_time *waiting, struct wall_thread *owner,
			 const struct poll_result *poll)
{
	uint64_t tolerance_ns = intervals_tolerance_ns();
	uint64_t kept_ns = share_of_found(waiting, poll);

	waiting->woken_ns += poll->woken_ns;
	waiting->has_woken = false;
	if (poll->is_back && poll->blocked_ns >= poll->elapsed_ns / 10 * 9) {
		repeat_wait(waiting, owner);
		waiting->earned_ns = 0;
	} else {
		if (waiting->current)
			end_wait(waiting, owner, poll, kept_ns);
		/* The longer that unassigned time waits, the earlier the next records are placed.
		 */
		uint64_t doubtful_ns = kept_ns + poll->maybe_runnable_ns;
		if (poll->was_stalled)
			charge(waiting, owner, NULL, spare_ns(waiting, kept_ns));
		else if (spare_ns(waiting, doubtful_ns) > tolerance_ns)
			charge(waiting, owner, recent_brief(waiting, poll->now_ns),
			       spare_ns(waiting, doubtful_ns + tolerance_ns / 2));
		if (poll->found)
			begin_wait(waiting, poll->found);
		if (waiting->woken_ns >= MIN_WOKEN_NS && !waiting->held_ns)
			write_woken(waiting, owner, waiting->current);
		waiting->earned_ns =
			poll->asleep_ns || poll->was_stalled ? kept_ns : poll->elapsed_ns / 2;
	}
	waiting->is_long = false;
	cursor_pass_ticks(&owner->cursor);
}

void waiting_time_refresh(struct waiting_time *waiting, struct wall_thread *owner)
{
	if (!waiting->has_woken)
		write_held(waiting, owner, true);
}

void waiting_time_flush(struct waiting_time *waiting, struct wall_thread *owner, uint64_t now_ns,
			bool stays_open)
{
	struct observation *last = waiting->current;

	if (waiting->has_woken) {
		write_held(waiting, owner, false);
		waiting->woken_ns += spare_ns(waiting, 0);
		waiting->unassigned_ns -= (int64_t)spare_ns(waiting, 0);
		stays_open = false;
	} else if (last) {
		hold(waiting, owner, spare_ns(waiting, 0));
		write_held(waiting, owner, stays_open);
	} else {
		last = recent_brief(waiting, now_ns);
		charge(waiting, owner,
		       spare_ns(waiting, 0) <= 2 * intervals_tolerance_ns() ? last : NULL,
		       spare_ns(waiting, 0));
	}
	if (!last || !stays_open)
		write_woken(waiting, owner, last);
	waiting->earned_ns = waiting->owed_ns = 0;
	cursor_pass_ticks(&owner->cursor);
}
