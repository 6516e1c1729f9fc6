#include "collector/wall/busy_time.h"
#include "collector/base/kernel.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/sample.h"

/* Less preempted time than this is left for a later tick, so that a busy thread writes only one
 * record per tick. */
#define MIN_PREEMPTED_NS NS_PER_MS
/* How late a tick can be: timers fire on the kernel's own tick, and on a loaded machine several of
 * those late. */
#define MAX_TICK_DELAY_NS (200 * NS_PER_MS)
/* An older tick's stack is too stale to be charged with more time. */
#define RECENT_TICK_NS (2 * NS_PER_SECOND)
/* How much preempted time may wait for a tick that does not come. */
#define MAX_UNCHARGED_NS (40 * NS_PER_MS)

/* The thread's own tags are left out, since we don't know which were in force. */
void wall_write_unsampled(struct wall_thread *owner, struct wall_interval interval)
{
	uint8_t tags[STACK_MAX_TAG_BYTES];

	if (interval.length_ns == 0)
		return;

	struct observation_view where = {
		sample_unsampled_trace(owner->thread), tags,
		stack_join_named_tags(owner->thread->tid, owner->name, NULL, tags)};
	interval_write(owner->thread->tid, &where, interval, &owner->lane_rotation);
}

void busy_time_init(struct busy_time *busy, uint64_t cpu_ns)
{
	memset(busy, 0, offsetof(struct busy_time, last_tick));
	atomic_store_explicit(&busy->charged_ns, cpu_ns, memory_order_relaxed);
}

void busy_time_add_preempted(struct busy_time *busy, uint64_t length_ns)
{
	atomic_fetch_add_explicit(&busy->preempted_ns, length_ns, memory_order_relaxed);
}

/* Returns the running time up to `clock_ns` that is not recorded yet, and marks it as recorded. */
static uint64_t take_running(struct busy_time *busy, uint64_t clock_ns)
{
	uint64_t charged_ns = atomic_load_explicit(&busy->charged_ns, memory_order_relaxed);

	while (charged_ns < clock_ns)
		if (atomic_compare_exchange_weak_explicit(&busy->charged_ns, &charged_ns, clock_ns,
							  memory_order_relaxed,
							  memory_order_relaxed))
			return clock_ns - charged_ns;
	return 0;
}

static uint64_t take_preempted(struct busy_time *busy)
{
	return atomic_exchange_explicit(&busy->preempted_ns, 0, memory_order_relaxed);
}

static bool try_lock_last_tick(struct busy_time *busy)
{
	/* Acquire: see what the previous holder wrote. Partner: unlock_last_tick(). */
	return !atomic_exchange_explicit(&busy->is_last_tick_locked, true, memory_order_acquire);
}

static void unlock_last_tick(struct busy_time *busy)
{
	atomic_store_explicit(&busy->is_last_tick_locked, false, memory_order_release);
}

void busy_time_charge_tick(struct busy_time *busy, struct wall_thread *owner,
			   const struct stack_trace *trace, const struct tag_set *own)
{
	struct thread *thread = owner->thread;
	uint8_t tags[STACK_MAX_TAG_BYTES];
	struct observation_view where = {*trace, tags, stack_join_tags(thread->tid, own, tags)};
	uint64_t running_ns = take_running(busy, thread->accounted_ns);
	uint64_t runnable_ns =
		atomic_load_explicit(&busy->preempted_ns, memory_order_relaxed) >= MIN_PREEMPTED_NS
			? take_preempted(busy)
			: 0;
	uint64_t end_ns = cursor_take_tick(&owner->cursor, runnable_ns + running_ns);

	atomic_store_explicit(&busy->has_ticked, true, memory_order_relaxed);
	if (runnable_ns)
		interval_write(
			thread->tid, &where,
			(struct wall_interval){"runnable", end_ns - running_ns, runnable_ns, false},
			&thread->lane_rotation);
	if (running_ns)
		interval_write(thread->tid, &where,
			       (struct wall_interval){"running", end_ns, running_ns, false},
			       &thread->lane_rotation);

	if (where.tag_bytes < 0 ||
	    OBSERVATION_BYTES(trace->count, (size_t)where.tag_bytes) > sizeof busy->last_tick ||
	    !try_lock_last_tick(busy))
		return;
	observation_fill((struct observation *)busy->last_tick, &where);
	busy->last_tick_ns = kernel_wall_time_ns();
	unlock_last_tick(busy);
}

static struct wall_interval next_interval(struct wall_thread *owner, const char *state,
					  uint64_t length_ns)
{
	return (struct wall_interval){state, cursor_take(&owner->cursor, length_ns), length_ns,
				      false};
}

static void write_at_last_tick(struct busy_time *busy, struct wall_thread *owner, const char *state,
			       uint64_t length_ns)
{
	struct wall_interval interval = next_interval(owner, state, length_ns);

	if (interval.length_ns && try_lock_last_tick(busy)) {
		if (kernel_wall_time_ns() - busy->last_tick_ns < RECENT_TICK_NS) {
			struct observation_view where =
				observation_view((struct observation *)busy->last_tick);

			interval_write(owner->thread->tid, &where, interval, &owner->lane_rotation);
			interval.length_ns = 0;
		}
		unlock_last_tick(busy);
	}
	wall_write_unsampled(owner, interval);
}

void busy_time_limit(struct busy_time *busy, struct wall_thread *owner, uint64_t cpu_ns,
		     uint64_t most_ns)
{
	uint64_t charged_ns = atomic_load_explicit(&busy->charged_ns, memory_order_relaxed);
	uint64_t running_ns = cpu_ns > charged_ns ? cpu_ns - charged_ns : 0;
	uint64_t preempted_ns = atomic_load_explicit(&busy->preempted_ns, memory_order_relaxed);

	/* The margin keeps a thread that waits often from writing a record each time. */
	if (running_ns + preempted_ns <= most_ns + MIN_PREEMPTED_NS)
		return;
	write_at_last_tick(busy, owner, "runnable", take_preempted(busy));
	if (running_ns > most_ns)
		write_at_last_tick(busy, owner, "running",
				   take_running(busy, cpu_ns - most_ns / 4 * 3));
}

void busy_time_flush(struct busy_time *busy, struct wall_thread *owner, uint64_t cpu_ns,
		     bool is_final)
{
	bool has_ticked = atomic_exchange_explicit(&busy->has_ticked, false, memory_order_relaxed);
	uint64_t charged_ns = atomic_load_explicit(&busy->charged_ns, memory_order_relaxed);
	uint64_t preempted_ns = atomic_load_explicit(&busy->preempted_ns, memory_order_relaxed);

	/* Ticks normally record running and preempted time, but a thread that blocks our signal
	 * gets none. */
	if (is_final || cpu_ns > charged_ns + recording.interval_ns + MAX_TICK_DELAY_NS)
		wall_write_unsampled(owner,
				     next_interval(owner, "running", take_running(busy, cpu_ns)));
	if (is_final || (!has_ticked && preempted_ns > MAX_UNCHARGED_NS))
		write_at_last_tick(busy, owner, "runnable", take_preempted(busy));
}
