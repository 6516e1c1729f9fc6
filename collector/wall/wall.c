#include "collector/wall/wall.h"
#include "collector/base/kernel.h"
#include "collector/base/lock.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/self.h"
#include "collector/wall/task_files.h"
#include "collector/wall/thread_poll.h"

#define FLUSH_INTERVAL_NS (800 * NS_PER_MS)
/* A thread that has not run for this long is dormant. Dormant threads are polled round-robin, a few
 * in each round. */
#define DORMANT_AFTER_NS (250 * NS_PER_MS)
#define DORMANT_PER_ROUND 16
#define MAX_DORMANT_GAP_NS (500 * NS_PER_MS)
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
static uint64_t pause_ns;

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

static struct poll_timing timing_now(void)
{
	return (struct poll_timing){
		.now_ns = kernel_clock_ns(CLOCK_MONOTONIC),
		.pause_ns = pause_ns > recording.interval_ns ? pause_ns : recording.interval_ns,
	};
}

static void begin_watching(struct thread *thread)
{
	struct watched_thread *watched = watched_of(thread);
	uint64_t clock_ns = kernel_clock_ns(kernel_thread_clock(thread->tid));
	uint64_t now_ns = kernel_clock_ns(CLOCK_MONOTONIC);

	memset(watched, 0, offsetof(struct watched_thread, account));
	wall_account_init(&watched->account, thread);
	if (clock_ns == 0 || (self_first_thread_has_ended() && thread->tid == kernel_pid()))
		return;
	watched->polled_ns = now_ns - (clock_ns - thread->accounted_ns);
	watched->last_ran_ns = now_ns;
	watched->cpu_when_blocked_ns = clock_ns;
	/* Stagger the flushes, so that threads that start together don't all write at once. */
	watched->flush_at_ns =
		now_ns + FLUSH_INTERVAL_NS - thread->tid * 7919ULL % 64 * (FLUSH_INTERVAL_NS / 128);
	join_queue(watched, &awake);
}

static void flush_fully(struct watched_thread *watched, const struct poll_timing *timing)
{
	poll_thread_clocks(watched, timing->now_ns);
	wall_account_flush(&watched->account, poll_slack_ns(timing), true);
}

static void end_watching(struct thread *thread)
{
	struct watched_thread *watched = watched_of(thread);

	if (!watched->queue)
		return;
	struct poll_timing timing = timing_now();
	flush_fully(watched, &timing);
	leave_queue(watched);
}

static void on_tick(struct thread *thread, const struct stack_trace *trace,
		    const struct tag_set *tags)
{
	wall_account_charge_tick(&watched_of(thread)->account, trace, tags);
}

const struct timer_observer wall_observer = {begin_watching, end_watching, on_tick};

static void flush_queue(const struct watch_queue *queue)
{
	struct watched_thread *watched = queue->first;

	for (uint32_t i = 0; i < queue->count; i++, watched = watched->next) {
		struct poll_timing timing = timing_now();

		flush_fully(watched, &timing);
	}
}

void wall_flush(void)
{
	flush_queue(&awake);
	flush_queue(&dormant);
}

void wall_after_fork(void)
{
	awake = dormant = (struct watch_queue){0};
	task_files_close();
}

static void poll_and_requeue(struct watched_thread *watched, const struct poll_timing *timing)
{
	if (!poll_thread(watched, timing)) {
		end_watching(watched->account.thread);
		return;
	}
	if (timing->now_ns >= watched->flush_at_ns) {
		wall_account_flush(&watched->account, poll_slack_ns(timing), false);
		watched->flush_at_ns = timing->now_ns + FLUSH_INTERVAL_NS;
	}
	bool is_dormant = watched->account.current &&
			  timing->now_ns - watched->last_ran_ns > DORMANT_AFTER_NS;
	leave_queue(watched);
	join_queue(watched, is_dormant ? &dormant : &awake);
}

struct round {
	bool has_begun;
	uint64_t cost_ns; /* of the last round */
	uint64_t pause_ns;
	uint32_t awake_left;
	uint32_t dormant_left;
};

static void begin_round(struct round *round)
{
	uint64_t affordable_ns = round->cost_ns * PAUSE_PER_COST;

	/* A moving average, so that one slow round, as with cold caches, does not cause a long
	 * pause. */
	pause_ns = (3 * pause_ns + affordable_ns) / 4;
	if (pause_ns > LONGEST_PAUSE_NS)
		pause_ns = LONGEST_PAUSE_NS;
	round->has_begun = true;
	round->pause_ns = IDLE_PAUSE_NS;
	if (awake.count + dormant.count == 0)
		return;

	round->pause_ns = timing_now().pause_ns;
	if (round->pause_ns > LONGEST_PAUSE_NS)
		round->pause_ns = LONGEST_PAUSE_NS;
	uint64_t polls = 1 + dormant.count * round->pause_ns / MAX_DORMANT_GAP_NS;
	polls = polls > DORMANT_PER_ROUND ? polls : DORMANT_PER_ROUND;
	round->dormant_left = polls < dormant.count ? (uint32_t)polls : dormant.count;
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

	struct poll_timing timing = timing_now();
	for (int i = 0; i < POLLS_PER_LOCK && round->awake_left + round->dormant_left > 0; i++) {
		timing.is_dormant = round->awake_left == 0;
		struct watch_queue *queue = timing.is_dormant ? &dormant : &awake;
		uint32_t *left = timing.is_dormant ? &round->dormant_left : &round->awake_left;

		*left = queue->first ? *left - 1 : 0;
		if (queue->first && queue->first->polled_ns < timing.now_ns)
			poll_and_requeue(queue->first, &timing);
	}
	return round->awake_left + round->dormant_left > 0;
}

/* A random time from 0.5 to 1.5 times the mean, so that polls don't fall in step with periodic work
 * in the host. */
static uint64_t jittered(uint64_t mean_ns)
{
	static uint64_t state;

	state = (state ^ kernel_wall_time_ns()) * UINT64_C(6364136223846793005) + 1;
	return mean_ns / 2 + (state >> 32) % mean_ns;
}

uint64_t wall_poll_threads(void)
{
	static uint64_t cost_ns;
	struct round round = {.cost_ns = cost_ns};
	uint64_t start_ns = kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID);

	while (lock_run(continue_round, &round))
		lock_yield();
	cost_ns = kernel_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	return jittered(round.pause_ns);
}

void wall_polling_begin(unsigned filter_count)
{
	task_files_begin(filter_count);
}

void wall_polling_end(void)
{
	task_files_close();
}
