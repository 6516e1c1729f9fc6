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
static bool capture(struct wall_account *account, struct task_position position)
{
	const struct thread *thread = account->thread;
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
		stack_join_named_tags(thread->tid, account->name, request.tags, captured.tags);
	return captured.tag_bytes >= 0;
}

enum finding {
	FOUND_NOTHING,
	FOUND_BUSY,
	FOUND_BLOCKED, /* and `captured` says where */
};

/* Finds out whether the thread is blocked, and where. `*clock_ns` is its CPU clock, just read by
 * the caller; it is updated if the clock moves. */
static enum finding find(struct wall_account *account, uint64_t *clock_ns)
{
	const struct thread *thread = account->thread;

	for (int attempt = 0; attempt < CAPTURE_ATTEMPTS; attempt++) {
		struct task_position position;
		enum task_state state = task_read_state(thread->tid, &position);

		if (state == TASK_BUSY)
			return FOUND_BUSY;
		/* Without /proc, the only sign that it is blocked is a CPU clock that has not moved
		 * since the last poll. */
		if (state == TASK_UNREADABLE && *clock_ns != account->cpu_ns)
			break;

		bool is_whole = capture(account, position);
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

/* Moves the account forward to these clock values. Returns the time off the CPU since the last
 * poll. */
static uint64_t advance(struct watched_thread *watched, uint64_t now_ns, uint64_t clock_ns)
{
	uint64_t elapsed_ns = now_ns - watched->polled_ns;

	if (clock_ns != watched->account.cpu_ns)
		watched->last_ran_ns = now_ns;
	watched->polled_ns = now_ns;
	return wall_account_advance(&watched->account, elapsed_ns, clock_ns);
}

/* Returns the part of off_cpu_ns that the thread spent waiting for a CPU, for charge_runnable. */
static struct task_queueing take_runnable(struct watched_thread *watched)
{
	const struct wall_account *account = &watched->account;
	struct task_queueing taken = {0};
	struct task_queueing total;
	bool knew = watched->knows_queued;

	if (knew && account->off_cpu_ns < NOTICEABLE_NS)
		return taken;
	watched->knows_queued = task_read_queueing(account->thread->tid, &total);
	if (!watched->knows_queued)
		return taken;
	if (!knew || total.waited_ns < watched->queued.waited_ns)
		watched->queued = total;

	taken.waited_ns = total.waited_ns - watched->queued.waited_ns;
	taken.timeslices = total.timeslices - watched->queued.timeslices;
	if ((int64_t)taken.waited_ns > account->off_cpu_ns) /* later polls subtract the rest */
		taken.waited_ns = account->off_cpu_ns > 0 ? (uint64_t)account->off_cpu_ns : 0;
	watched->queued.waited_ns += taken.waited_ns;
	watched->queued.timeslices = total.timeslices;
	return taken;
}

/* Charges runnable time to the stack where the thread woke, or else leaves it for the next tick as
 * preempted time. `before` and `after` are where the previous poll and this one found the thread
 * blocked, or NULL. */
static void charge_runnable(struct watched_thread *watched, struct task_queueing runnable,
			    struct observation *before, struct observation *after)
{
	struct wall_account *account = &watched->account;
	uint64_t ran_ns = account->cpu_ns - watched->cpu_when_blocked_ns;
	struct observation *woken_in = before ? before : ran_ns > LONG_RUN_NS ? NULL : after;
	uint64_t woken_ns = woken_in ? runnable.waited_ns : 0;

	/* If it waited for a CPU several times, with long runs in between, only the first wait
	 * followed a wake-up. The others were preemptions. */
	if (runnable.timeslices > 1 && ran_ns / runnable.timeslices > LONG_RUN_NS / 2)
		woken_ns /= runnable.timeslices;
	wall_account_add_runnable(account, runnable.waited_ns, woken_in, woken_ns);
}

static struct observation *keep_captured(struct wall_account *account)
{
	return wall_account_observe(account, &captured.trace, captured.tags,
				    (size_t)captured.tag_bytes);
}

static void poll_in_full(struct watched_thread *watched, const struct poll_timing *timing,
			 uint64_t clock_ns)
{
	struct wall_account *account = &watched->account;
	struct observation *before = account->current;
	struct observation *after = NULL;
	uint64_t observed_ns = timing->now_ns - watched->polled_ns;

	watched->generation = generation(watched->account.thread);
	if (recording.wants_thread_name)
		wall_account_read_name(account);

	enum finding finding = find(account, &clock_ns);
	if (finding == FOUND_BLOCKED && captured.is_provisional)
		watched->generation--;
	if (finding == FOUND_BLOCKED && !(after = keep_captured(account))) {
		wall_account_flush(account, poll_slack_ns(timing), false);
		before = NULL;
		after = keep_captured(account);
	}
	uint64_t off_cpu_ns = advance(watched, timing->now_ns, clock_ns);
	struct task_queueing runnable = take_runnable(watched);
	uint64_t unexplained_ns =
		off_cpu_ns > runnable.waited_ns ? off_cpu_ns - runnable.waited_ns : 0;

	if (timing->is_dormant && before) { /* it woke at some point in a long gap */
		wall_account_add_blocked(account, before, observed_ns / 2);
		observed_ns -= observed_ns / 2;
	}
	bool was_stalled = !timing->is_dormant && observed_ns > STALL_NS + poll_slack_ns(timing);
	if (after && (after == before || !was_stalled))
		wall_account_add_blocked(account, after, observed_ns);
	else if (was_stalled || (finding == FOUND_BUSY && !watched->knows_queued))
		wall_account_add_blocked(account, NULL, unexplained_ns);
	else if (finding == FOUND_NOTHING)
		wall_account_add_blocked(account, NULL, observed_ns);

	charge_runnable(watched, runnable, before, after);
	wall_account_set_current(account, after);
	if (after)
		watched->cpu_when_blocked_ns = clock_ns;
}

/* The thread has not run since the last poll, so it is still blocked at the same stack. */
static void extend_current(struct watched_thread *watched, uint64_t now_ns)
{
	struct wall_account *account = &watched->account;

	wall_account_add_blocked(account, account->current,
				 advance(watched, now_ns, account->cpu_ns));
}

bool poll_thread(struct watched_thread *watched, const struct poll_timing *timing)
{
	const struct wall_account *account = &watched->account;
	uint64_t clock_ns = cpu_clock_of(account->thread);

	if (clock_ns == 0 || clock_ns < account->cpu_ns)
		return false;
	if (clock_ns == account->cpu_ns && account->current &&
	    watched->generation == generation(account->thread))
		extend_current(watched, timing->now_ns);
	else
		poll_in_full(watched, timing, clock_ns);
	return true;
}

void poll_thread_clocks(struct watched_thread *watched, uint64_t now_ns)
{
	struct wall_account *account = &watched->account;
	uint64_t clock_ns = cpu_clock_of(account->thread);

	if (clock_ns == 0 || clock_ns < account->cpu_ns)
		return;
	if (clock_ns == account->cpu_ns && account->current) {
		extend_current(watched, now_ns);
		return;
	}
	/* If it has hardly run since it was seen blocked, it most likely has only just woken
	 * there. */
	bool has_just_woken = account->current && clock_ns - account->cpu_ns < LONG_RUN_NS &&
			      now_ns - watched->polled_ns < NS_PER_SECOND + STALL_NS;
	uint64_t off_cpu_ns = advance(watched, now_ns, clock_ns);
	if (has_just_woken)
		wall_account_add_blocked(account, account->current, off_cpu_ns);
	wall_account_set_current(account, NULL);
}
