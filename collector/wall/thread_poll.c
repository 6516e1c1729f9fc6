#include "collector/wall/thread_poll.h"
#include "collector/base/kernel.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/sample.h"
#include "collector/tags/assigned_tags.h"
#include "collector/tags/process_tags.h"
#include "collector/unwind/memory_view.h"
#include "collector/wall/recover.h"

#define CAPTURE_ATTEMPTS 2
/* A poll this late means that the helper thread was stopped or starved, and saw nothing
 * meanwhile. */
#define STALL_NS (250 * NS_PER_MS)
/* Less time off the CPU than this is not worth asking the scheduler about. */
#define NOTICEABLE_NS 100000
/* A thread that waits for a CPU after running this long was preempted, rather than just woken. */
#define LONG_RUN_NS NS_PER_MS
/* Wake-ups that are closer together than this are work, however short they are. */
#define MIN_HEARTBEAT_GAP_NS (400 * NS_PER_MS)

/* A wait for a CPU of this length shows that CPUs are scarce. */
#define CONTENDED_NS (5 * NS_PER_MS)

static uint64_t last_contention_ns;

/* The result of capture(). It is static because the lock's stack is small, and an interpreter's
 * frame reader needs that room. */
static struct {
	uint64_t frames[SEGMENT_MAX_DEPTH];
	struct stack_trace trace;
	struct tag_set own_tags;
	struct ringprof_saved_tags interpreter_tags;
	uint8_t tags[STACK_MAX_TAG_BYTES];
	int tag_bytes;
	bool is_provisional;
} captured;

static uint64_t cpu_clock_of(const struct thread *thread)
{
	return kernel_clock_ns(kernel_thread_clock(thread->tid));
}

/* A number that changes whenever an observation may be out of date though its thread has not run:
 * another thread changed its tags, the ids of an interpreter's names expired, or its `syscall` file
 * became readable. */
static uint64_t generation(const struct thread *thread)
{
	return process_tags_changes() + assigned_tags_changes(thread->tid) +
	       names_epoch(&recording.names) + task_files_accepted_count();
}

/* Copies another thread's tags without a lock. The caller trusts the copy only if that thread's CPU
 * clock stood still. That clock is coarse in some sandboxes, so we also compare the copy with the
 * original. */
__attribute__((no_sanitize("thread"))) static bool copy_tags(const struct thread_tags *tags,
							     struct tag_set *copy)
{
	const struct tag_set *set = thread_tags_current(tags);

	atomic_thread_fence(memory_order_acquire);
	copy->size = *(const volatile uint64_t *)&set->size;
	if (copy->size > sizeof copy->bytes)
		return false;
	memcpy(copy->bytes, set->bytes, copy->size);
	atomic_thread_fence(memory_order_acquire);
	return set == thread_tags_current(tags) && memcmp(copy, set, 8 + copy->size) == 0;
}

/* Without process_vm_readv, reading a stack faults if it is unmapped meanwhile. Then only a
 * registered thread's own stack is safe, because such a thread takes the lock before it ends. */
static bool may_read_stack(const struct thread *thread, uint64_t sp)
{
	return view_copies_by_kernel() ||
	       (!thread->is_foreign && sp >= thread->stack.low && sp < thread->stack.high);
}

/* Copies a blocked thread's stack and tags into `captured`. The result is valid only if the
 * thread's CPU clock stands still throughout. */
static bool capture(const struct wall_thread *owner, struct task_position position)
{
	const struct thread *thread = owner->thread;
	struct registers registers = {.pc = position.pc,
				      .known = REGISTER_BIT(REGISTER_SP),
				      .interrupted = true,
				      .value = {[REGISTER_SP] = position.sp}};
	bool has_stack = position.pc && may_read_stack(thread, position.sp);
	struct stack_request request = {.type = RECORD_WALL,
					.thread = thread,
					.registers = has_stack ? &registers : NULL,
					.tags = &captured.own_tags,
					.scratch_tags = &captured.interpreter_tags};

	if (!copy_tags(&thread->tags, &captured.own_tags))
		return false;
	if (has_stack)
		recover_registers(&registers, thread->stack.high, thread->start_routine);
	captured.trace =
		(struct stack_trace){.frames = captured.frames, .capacity = recording.max_depth};
	stack_take(&request, &captured.trace);
	captured.is_provisional = request.is_provisional;
	if (captured.trace.count == 0)
		captured.trace = sample_unsampled_trace(thread);
	captured.tag_bytes =
		stack_join_named_tags(thread->tid, owner->name, request.tags, captured.tags);
	return captured.tag_bytes >= 0;
}

enum finding {
	FOUND_NOTHING,
	FOUND_BUSY,
	FOUND_BLOCKED, /* and `captured` says where */
};

/* Finds out whether the thread is blocked, and where. `*clock_ns` is its CPU clock, just read by
 * the caller; it is updated if the clock moves. */
static enum finding find(const struct watched_thread *watched, uint64_t *clock_ns)
{
	const struct thread *thread = watched->owner.thread;

	for (int attempt = 0; attempt < CAPTURE_ATTEMPTS; attempt++) {
		struct task_position position;
		enum task_state state = task_read_state(thread->tid, &position);

		if (state == TASK_BUSY)
			return FOUND_BUSY;
		/* Without /proc, the only sign that it is blocked is a CPU clock that has not moved
		 * since the last poll. */
		if (state == TASK_UNREADABLE && *clock_ns != watched->cpu_ns)
			break;

		bool is_whole = capture(&watched->owner, position);
		uint64_t after_ns = cpu_clock_of(thread);
		if (is_whole && after_ns == *clock_ns) {
			if (state != TASK_BLOCKED)
				writer_count(&recording.writer, COUNTER_WALL_UNREADABLE, 1);
			return FOUND_BLOCKED;
		}
		if (after_ns == 0)
			break;
		*clock_ns = after_ns;
	}
	return FOUND_NOTHING;
}

bool poll_begin(struct watched_thread *watched, struct thread *thread, uint64_t now_ns)
{
	uint64_t clock_ns = cpu_clock_of(thread);

	memset(watched, 0, offsetof(struct watched_thread, busy));
	watched->owner.thread = thread;
	watched->owner.lane_rotation = thread->tid;
	watched->cpu_ns = thread->accounted_ns;
	watched->cpu_when_blocked_ns = clock_ns;
	watched->polled_ns = now_ns - (clock_ns ? clock_ns - thread->accounted_ns : 0);
	watched->last_ran_ns = watched->ran_after_ns = now_ns;
	cursor_init(&watched->owner.cursor, watched->polled_ns);
	busy_time_init(&watched->busy, thread->accounted_ns);
	waiting_time_init(&watched->waiting);
	return clock_ns != 0;
}

/* Moves the account forward to these clock values. Returns the time off the CPU since the last
 * poll. */
static uint64_t advance(struct watched_thread *watched, uint64_t now_ns, uint64_t clock_ns)
{
	int64_t off_cpu_ns = (int64_t)(now_ns - watched->polled_ns - (clock_ns - watched->cpu_ns));

	if (clock_ns != watched->cpu_ns) {
		watched->ran_after_ns = watched->polled_ns;
		watched->last_ran_ns = now_ns;
	}
	watched->polled_ns = now_ns;
	watched->cpu_ns = clock_ns;
	waiting_time_add(&watched->waiting, off_cpu_ns);
	return off_cpu_ns > 0 ? (uint64_t)off_cpu_ns : 0;
}

/* Returns the part of its time off the CPU that the thread spent waiting for one, and that is yet
 * to be recorded. */
static struct task_queueing take_runnable(struct watched_thread *watched, uint64_t pause_ns)
{
	struct task_queueing taken = {0};
	struct task_queueing total;
	uint64_t recorded_ns = 0;
	bool knew = watched->knows_queued;

	if (knew && watched->waiting.unassigned_ns < NOTICEABLE_NS)
		return taken;
	watched->knows_queued = task_read_queueing(watched->owner.thread->tid, &total);
	if (!watched->knows_queued)
		return taken;
	if (!knew || total.waited_ns < watched->queued.waited_ns)
		watched->queued = total;

	uint64_t wanted_ns = total.waited_ns - watched->queued.waited_ns;
	taken.waited_ns = waiting_time_take_runnable(&watched->waiting, &watched->owner, wanted_ns,
						     &recorded_ns);
	taken.timeslices = total.timeslices - watched->queued.timeslices;
	if (wanted_ns >= CONTENDED_NS)
		last_contention_ns = watched->polled_ns;

	/* Later polls take what this one can't, but only as much as a poll can be off by. More has
	 * been written as blocked, and would make a later, true wait read as runnable. */
	uint64_t left_ns = wanted_ns - taken.waited_ns - recorded_ns;
	uint64_t most_ns = pause_ns + intervals_tolerance_ns();
	watched->queued = total;
	watched->queued.waited_ns -= left_ns < most_ns ? left_ns : most_ns;
	return taken;
}

/* Returns the part of the runnable time that followed a wake-up, and so belongs to a wait. The rest
 * is left for the next tick, as preempted time. */
static uint64_t split_runnable(struct watched_thread *watched, struct task_queueing runnable,
			       bool is_blocked)
{
	uint64_t ran_ns = watched->cpu_ns - watched->cpu_when_blocked_ns;
	bool has_woken = watched->waiting.current || (is_blocked && ran_ns <= LONG_RUN_NS);
	uint64_t woken_ns = has_woken ? runnable.waited_ns : 0;

	/* If it waited for a CPU several times, with long runs in between, only the first wait
	 * followed a wake-up. The others were preemptions. */
	if (runnable.timeslices > 1 && ran_ns / runnable.timeslices > LONG_RUN_NS / 2)
		woken_ns /= runnable.timeslices;
	busy_time_add_preempted(&watched->busy, runnable.waited_ns - woken_ns);
	return woken_ns;
}

uint64_t poll_last_contention_ns(void)
{
	return last_contention_ns;
}

/* `watched` is as it was before the poll. */
static bool could_be_heartbeat(const struct watched_thread *watched, uint64_t now_ns,
			       uint64_t clock_ns, uint64_t *most_wakeups)
{
	uint64_t quiet_ns = now_ns - watched->ran_after_ns;

	/* Several wake-ups between two polls are a heartbeat only if others came shortly before.
	 * After a silence, they are a request that has waited for something. */
	*most_wakeups = watched->polled_ns - watched->last_ran_ns < NS_PER_SECOND
				? 1 + quiet_ns / MIN_HEARTBEAT_GAP_NS
				: 1;
	return clock_ns - watched->cpu_ns < LONG_RUN_NS && quiet_ns > MIN_HEARTBEAT_GAP_NS;
}

static enum thread_activity poll_in_full(struct watched_thread *watched,
					 const struct poll_timing *timing, uint64_t clock_ns)
{
	struct wall_thread *owner = &watched->owner;
	struct poll_result poll = {.now_ns = timing->now_ns,
				   .elapsed_ns = timing->now_ns - watched->polled_ns};
	uint64_t most_wakeups;

	watched->generation = generation(owner->thread);
	if (recording.wants_thread_name)
		task_read_name(owner->thread->tid, owner->name);

	enum finding finding = find(watched, &clock_ns);
	struct observation_view found = {captured.trace, captured.tags, captured.tag_bytes};
	if (finding == FOUND_BLOCKED) {
		poll.found = &found;
		poll.is_back = watched->waiting.current &&
			       observation_equals(watched->waiting.current, &found);
		watched->generation -= captured.is_provisional;
	}
	if (timing->roused_ns > watched->polled_ns)
		poll.asleep_ns = timing->roused_ns - watched->polled_ns;
	poll.was_stalled = !timing->is_dormant && !poll.is_back &&
			   poll.elapsed_ns > STALL_NS + 2 * timing->pause_ns;

	bool has_run = clock_ns != watched->cpu_ns;
	bool is_brief = could_be_heartbeat(watched, timing->now_ns, clock_ns, &most_wakeups);
	uint64_t off_cpu_ns = advance(watched, timing->now_ns, clock_ns);
	struct task_queueing runnable = take_runnable(watched, timing->pause_ns);

	poll.blocked_ns = off_cpu_ns > runnable.waited_ns ? off_cpu_ns - runnable.waited_ns : 0;
	poll.woken_ns = split_runnable(watched, runnable, poll.found);
	if (finding == FOUND_BUSY && watched->knows_queued)
		poll.maybe_runnable_ns = timing->now_ns - watched->ran_after_ns;
	waiting_time_change(&watched->waiting, owner, &poll);
	if (poll.found) {
		watched->cpu_when_blocked_ns = clock_ns;
		busy_time_limit(&watched->busy, owner, clock_ns, 2 * intervals_tolerance_ns());
	}

	if (poll.is_back && !has_run)
		return ACTIVITY_NONE;
	return poll.is_back && is_brief && runnable.timeslices <= most_wakeups ? ACTIVITY_HEARTBEAT
									       : ACTIVITY_WORK;
}

/* A thread that has woken and waits for a CPU has the same clock as one that is still blocked. */
static bool has_woken(const struct watched_thread *watched, const struct poll_timing *timing)
{
	return watched->waiting.has_woken ||
	       (timing->checks_waking && watched->knows_queued &&
		task_read_state(watched->owner.thread->tid, &(struct task_position){0}) ==
			TASK_BUSY);
}

enum thread_activity poll_thread(struct watched_thread *watched, const struct poll_timing *timing)
{
	const struct thread *thread = watched->owner.thread;
	uint64_t clock_ns = cpu_clock_of(thread);

	if (clock_ns == 0 || clock_ns < watched->cpu_ns)
		return ACTIVITY_GONE;
	if (clock_ns != watched->cpu_ns || !watched->waiting.current ||
	    (watched->generation != generation(thread) && !watched->waiting.has_woken))
		return poll_in_full(watched, timing, clock_ns);

	/* It has not run since the last poll, so it is still at the same stack. */
	advance(watched, timing->now_ns, clock_ns);
	if (has_woken(watched, timing)) {
		waiting_time_note_woken(&watched->waiting, &watched->owner);
		return ACTIVITY_WORK;
	}
	if (!watched->waiting.is_long)
		busy_time_limit(&watched->busy, &watched->owner, clock_ns,
				intervals_tolerance_ns());
	waiting_time_extend(&watched->waiting, &watched->owner);
	return ACTIVITY_NONE;
}

void poll_refresh(struct watched_thread *watched)
{
	busy_time_flush(&watched->busy, &watched->owner, watched->cpu_ns, false);
	waiting_time_refresh(&watched->waiting, &watched->owner);
}

void poll_flush(struct watched_thread *watched, uint64_t now_ns, bool goes_on)
{
	struct waiting_time *waiting = &watched->waiting;
	uint64_t clock_ns = cpu_clock_of(watched->owner.thread);
	bool is_gone = clock_ns == 0 || clock_ns < watched->cpu_ns;

	if (!is_gone && clock_ns == watched->cpu_ns && waiting->current) {
		/* Its running time came before this wait, and must not seem to end it. */
		busy_time_flush(&watched->busy, &watched->owner, clock_ns, true);
		advance(watched, now_ns, clock_ns);
		waiting_time_flush(waiting, &watched->owner, now_ns, goes_on);
		return;
	}
	if (!is_gone) {
		struct poll_result poll = {.now_ns = now_ns,
					   .elapsed_ns = now_ns - watched->polled_ns};

		/* Polls are at most about a second apart, unless there are none any more. */
		poll.was_stalled = poll.elapsed_ns > NS_PER_SECOND + STALL_NS;
		/* It most likely has only just woken from the wait in which it was last seen. */
		poll.asleep_ns = poll.blocked_ns = advance(watched, now_ns, clock_ns);
		waiting_time_change(waiting, &watched->owner, &poll);
	}
	waiting_time_flush(waiting, &watched->owner, now_ns, false);
	busy_time_flush(&watched->busy, &watched->owner, watched->cpu_ns, true);
}
