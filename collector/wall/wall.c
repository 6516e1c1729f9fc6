#include "collector/wall/wall.h"
#include "collector/base/kernel.h"
#include "collector/base/lock.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/self.h"
#include "collector/wall/backoff.h"

/* An open wait is written again this often, so that the lanes always hold it. */
#define REFRESH_INTERVAL_NS (800 * NS_PER_MS)
/* A thread that has not run for this long is dormant. Dormant threads are polled round-robin, a few
 * in each round. */
#define DORMANT_AFTER_NS (250 * NS_PER_MS)
#define DORMANT_PER_ROUND 64
#define MAX_DORMANT_GAP_NS (500 * NS_PER_MS)
/* Telling a blocked thread from one that has woken and waits for a CPU takes a read of /proc. That
 * is done at each poll while CPUs are scarce, and otherwise before a wait is written again. */
#define CONTENTION_LASTS_NS (2 * NS_PER_SECOND)
#define MOST_CHECKED_THREADS 256
/* Threads need the lock to start and to end, so we hold it for this many polls at most. */
#define POLLS_PER_LOCK 16
/* Rounds are spaced so that polling takes at most 2% of a core. */
#define PAUSE_PER_COST 50
#define LONGEST_PAUSE_NS (500 * NS_PER_MS)
#define IDLE_PAUSE_NS (50 * NS_PER_MS)
/* A lane holds about a second of records from this many threads, several times over. */
#define DORMANT_PER_LANE 128

_Static_assert(sizeof(struct watched_thread) <= THREAD_OBSERVER_BYTES, "it has room in its thread");

struct watch_queue {
	struct watched_thread *first; /* a circular list */
	uint32_t count;
};

/* Under the lock. */
static struct watch_queue awake;
static struct watch_queue dormant;
static uint64_t pause_ns;   /* that polling can afford */
static uint64_t put_off_ns; /* the last pause, if it was a back-off */
static bool is_polling;

static struct watched_thread *watched_of(struct thread *thread)
{
	return (struct watched_thread *)thread->observer_room;
}

static void leave_queue(struct watched_thread *watched)
{
	struct watch_queue *queue = watched->queue;

	watched->previous->next = watched->next;
	watched->next->previous = watched->previous;
	if (queue->first == watched)
		queue->first = watched->next == watched ? NULL : watched->next;
	queue->count--;
	watched->queue = NULL;
}

static void join_queue(struct watched_thread *watched, struct watch_queue *queue)
{
	if (!queue->first)
		queue->first = watched->previous = watched;
	watched->next = queue->first;
	watched->previous = queue->first->previous;
	watched->previous->next = watched;
	watched->next->previous = watched;
	queue->count++;
	watched->queue = queue;
}

static uint64_t usual_pause_ns(void)
{
	return pause_ns > recording.interval_ns ? pause_ns : recording.interval_ns;
}

static void begin_watching(struct thread *thread)
{
	struct watched_thread *watched = watched_of(thread);

	intervals_follow_clock();

	uint64_t now_ns = kernel_clock_ns(CLOCK_MONOTONIC);
	if (!poll_begin(watched, thread, now_ns) ||
	    (self_first_thread_has_ended() && thread->tid == kernel_pid()))
		return;
	/* Staggered, so that threads that start together don't all write at once. */
	watched->refresh_at_ns = now_ns + REFRESH_INTERVAL_NS -
				 thread->tid * 7919ULL % 64 * (REFRESH_INTERVAL_NS / 128);
	join_queue(watched, &awake);
	backoff_rouse();
	backoff_note(ACTIVITY_WORK, now_ns);
}

static void end_watching(struct thread *thread)
{
	struct watched_thread *watched = watched_of(thread);

	if (!watched->queue)
		return;
	poll_flush(watched, kernel_clock_ns(CLOCK_MONOTONIC), false);
	leave_queue(watched);
	backoff_rouse();
}

static void on_tick(struct thread *thread, const struct stack_trace *trace,
		    const struct tag_set *tags)
{
	struct watched_thread *watched = watched_of(thread);

	busy_time_charge_tick(&watched->busy, &watched->owner, trace, tags);
	backoff_rouse();
}

const struct timer_observer wall_observer = {begin_watching, end_watching, on_tick};

static void flush_queue(const struct watch_queue *queue)
{
	struct watched_thread *watched = queue->first;

	for (uint32_t i = 0; i < queue->count; i++, watched = watched->next)
		poll_flush(watched, kernel_clock_ns(CLOCK_MONOTONIC), is_polling);
}

void wall_flush(void)
{
	flush_queue(&awake);
	flush_queue(&dormant);
	if (awake.count + dormant.count)
		intervals_confirm_waits(kernel_clock_ns(CLOCK_MONOTONIC));
}

void wall_after_fork(void)
{
	awake = dormant = (struct watch_queue){0};
	is_polling = false;
	backoff_reset(0);
	task_files_close();
}

static bool checks_waking(const struct watched_thread *watched, const struct poll_timing *timing)
{
	if (timing->now_ns < poll_last_contention_ns() + CONTENTION_LASTS_NS && !timing->is_dormant)
		return true;
	return timing->now_ns >= watched->refresh_at_ns && !put_off_ns &&
	       dormant.count <= MOST_CHECKED_THREADS;
}

static void poll_and_requeue(struct watched_thread *watched, struct poll_timing *timing)
{
	timing->checks_waking = checks_waking(watched, timing);

	enum thread_activity activity = poll_thread(watched, timing);

	backoff_note(activity, timing->now_ns);
	if (activity == ACTIVITY_GONE) {
		end_watching(watched->owner.thread);
		return;
	}
	if (timing->now_ns >= watched->refresh_at_ns) {
		poll_refresh(watched);
		watched->refresh_at_ns = timing->now_ns + REFRESH_INTERVAL_NS;
	}
	bool is_dormant = watched->waiting.current && !watched->waiting.has_woken &&
			  timing->now_ns - watched->last_ran_ns > DORMANT_AFTER_NS;
	leave_queue(watched);
	join_queue(watched, is_dormant ? &dormant : &awake);
}

struct round {
	bool has_begun;
	uint64_t cost_ns; /* of the last round */
	void (*wake)(void);
	uint64_t pause_ns;
	uint64_t put_off_ns;
	uint32_t awake_left;
	uint32_t dormant_left;
};

static void begin_round(struct round *round)
{
	uint64_t affordable_ns = round->cost_ns * PAUSE_PER_COST;

	/* A moving average, so that one slow round, as with cold caches, does not cause a long
	 * pause. */
	if (!put_off_ns) /* or the round has polled every thread, with cold caches */
		pause_ns = (3 * pause_ns + affordable_ns) / 4;
	if (pause_ns > LONGEST_PAUSE_NS)
		pause_ns = LONGEST_PAUSE_NS;
	round->has_begun = true;
	round->pause_ns = IDLE_PAUSE_NS;
	if (awake.count + dormant.count == 0)
		return;

	intervals_follow_clock();
	round->pause_ns = usual_pause_ns();
	if (round->pause_ns > LONGEST_PAUSE_NS)
		round->pause_ns = LONGEST_PAUSE_NS;
	uint64_t polls = 1 + dormant.count * round->pause_ns / MAX_DORMANT_GAP_NS;
	polls = polls > DORMANT_PER_ROUND ? polls : DORMANT_PER_ROUND;
	round->dormant_left =
		polls < dormant.count && !put_off_ns ? (uint32_t)polls : dormant.count;
	round->awake_left = awake.count;

	uint32_t lanes = atomic_load(&writer_pool(&recording.writer, RECORD_WALL)->count);
	uint32_t busy = awake.count < 16 ? awake.count : 16;
	if (lanes <
	    WRITER_FIRST_LANES - 1 + busy + (awake.count + dormant.count) / DORMANT_PER_LANE)
		writer_grow(&recording.writer, RECORD_WALL, lanes + 1);
}

/* Runs under the lock. Returns whether the round has polls left. */
static int continue_round(void *argument)
{
	struct round *round = argument;

	if (!round->has_begun)
		begin_round(round);

	struct poll_timing timing = {.now_ns = kernel_clock_ns(CLOCK_MONOTONIC),
				     .pause_ns = put_off_ns ? put_off_ns : usual_pause_ns(),
				     .roused_ns = backoff_roused_ns()};
	for (int i = 0; i < POLLS_PER_LOCK && round->awake_left + round->dormant_left > 0; i++) {
		timing.is_dormant = round->awake_left == 0;
		struct watch_queue *queue = timing.is_dormant ? &dormant : &awake;
		uint32_t *left = timing.is_dormant ? &round->dormant_left : &round->awake_left;

		*left = queue->first ? *left - 1 : 0;
		if (queue->first && queue->first->polled_ns < timing.now_ns)
			poll_and_requeue(queue->first, &timing);
	}
	if (round->awake_left + round->dormant_left > 0)
		return true;
	if (awake.count + dormant.count)
		intervals_confirm_waits(timing.now_ns);
	else /* profiling is paused, so any thread may have run */
		backoff_note(ACTIVITY_HEARTBEAT, timing.now_ns);
	put_off_ns = backoff_pause_ns(timing.now_ns, round->pause_ns, round->wake);
	if (put_off_ns > WALL_LONGEST_PAUSE_NS)
		put_off_ns = WALL_LONGEST_PAUSE_NS;
	round->put_off_ns = put_off_ns;
	return false;
}

/* A random time from 0.5 to 1.5 times the mean, so that polls don't fall in step with periodic work
 * in the host. */
static uint64_t jittered(uint64_t mean_ns)
{
	static uint64_t state;

	state = (state ^ kernel_wall_time_ns()) * UINT64_C(6364136223846793005) + 1;
	return mean_ns / 2 + (state >> 32) % mean_ns;
}

uint64_t wall_poll_threads(void (*wake)(void))
{
	static uint64_t cost_ns;
	struct round round = {.cost_ns = cost_ns, .wake = wake};
	uint64_t start_ns = kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID);

	while (lock_run(continue_round, &round))
		lock_yield();
	if (round.put_off_ns)
		return round.put_off_ns;
	cost_ns = kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	return jittered(round.pause_ns);
}

static int set_polling(void *is_on)
{
	is_polling = is_on;
	put_off_ns = 0;
	backoff_reset(kernel_clock_ns(CLOCK_MONOTONIC));
	/* Nobody will notice when the open waits end. */
	if (!is_polling)
		wall_flush();
	return 0;
}

void wall_polling_begin(unsigned filter_count)
{
	task_files_begin(filter_count);
	lock_run(set_polling, &is_polling);
}

void wall_polling_end(void)
{
	lock_run(set_polling, NULL);
	task_files_close();
}
