#include "collector/wall/look.h"
#include "collector/base/kernel.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/sample.h"
#include "collector/tags/assigned_tags.h"
#include "collector/tags/process_tags.h"
#include "collector/unwind/memory_view.h"
#include "collector/wall/recover.h"

#define CAPTURE_ATTEMPTS 2
/* A look this late means that we were stopped or starved, and saw nothing meanwhile. */
#define STALL_NS (250 * NS_PER_MS)
/* Less time off the CPU than this is not worth asking the scheduler about. */
#define NOTICEABLE_NS 100000
/* A thread that waits for a CPU after running this long was preempted, rather than just woken. */
#define LONG_RUN_NS NS_PER_MS

/* Too large for the lock's stack, which an interpreter needs. */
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

/* A sighting goes stale when others change the thread's tags, an interpreter's names expire, or its
 * stack comes into view. */
static uint64_t generation(const struct thread *thread)
{
	return process_tags_changes() + assigned_tags_changes(thread->tid) +
	       names_epoch(&recording.names) + task_files_loans();
}

/* The thread's CPU clock is what shows that it changed nothing meanwhile. The comparison is for
 * sandboxes, where that clock is coarse. */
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

/* Without the kernel's copies, only a stack that can't be unmapped under us may be read. A thread
 * that is known to us takes the lock before it ends. */
static bool may_read_stack(const struct thread *thread, uint64_t sp)
{
	return view_copies_by_kernel() ||
	       (!thread->is_foreign && sp >= thread->stack.low && sp < thread->stack.high);
}

/* The result counts only if the thread's clock stands still throughout. */
static bool capture(struct ledger *ledger, struct task_position position)
{
	const struct thread *thread = ledger->thread;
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
		stack_join_named_tags(thread->tid, ledger->name, request.tags, captured.tags);
	return captured.tag_bytes >= 0;
}

enum finding {
	FOUND_NOTHING,
	FOUND_BUSY,
	FOUND_BLOCKED, /* and `captured` says where */
};

/* `*clock_ns` was read just now. It is kept up to date. */
static enum finding find(struct ledger *ledger, uint64_t *clock_ns)
{
	const struct thread *thread = ledger->thread;

	for (int attempt = 0; attempt < CAPTURE_ATTEMPTS; attempt++) {
		struct task_position position;
		enum task_state state = task_read_state(thread->tid, &position);

		if (state == TASK_BUSY)
			return FOUND_BUSY;
		/* Without /proc, only a clock that stood still since the last look says so. */
		if (state == TASK_UNREADABLE && *clock_ns != ledger->cpu_ns)
			break;

		bool is_whole = capture(ledger, position);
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

/* Moves the ledger on to these readings. Returns the time off the CPU since the last. */
static uint64_t advance(struct watched_thread *watched, uint64_t now_ns, uint64_t clock_ns)
{
	struct ledger *ledger = &watched->ledger;
	int64_t off_cpu_ns = (int64_t)(now_ns - watched->looked_ns - (clock_ns - ledger->cpu_ns));

	if (clock_ns != ledger->cpu_ns)
		watched->last_ran_ns = now_ns;
	watched->looked_ns = now_ns;
	ledger->cpu_ns = clock_ns;
	ledger->off_cpu_ns += off_cpu_ns;
	return off_cpu_ns > 0 ? (uint64_t)off_cpu_ns : 0;
}

/* Takes out of the time off the CPU what was spent waiting for one. */
static struct task_queueing take_runnable(struct watched_thread *watched)
{
	struct ledger *ledger = &watched->ledger;
	struct task_queueing taken = {0};
	struct task_queueing total;
	bool knew = watched->knows_queued;

	if (knew && ledger->off_cpu_ns < NOTICEABLE_NS)
		return taken;
	watched->knows_queued = task_read_queueing(ledger->thread->tid, &total);
	if (!watched->knows_queued)
		return taken;
	if (!knew || total.waited_ns < watched->queued.waited_ns)
		watched->queued = total;

	taken.waited_ns = total.waited_ns - watched->queued.waited_ns;
	taken.turns = total.turns - watched->queued.turns;
	if ((int64_t)taken.waited_ns > ledger->off_cpu_ns) /* the rest comes out of later looks */
		taken.waited_ns = ledger->off_cpu_ns > 0 ? (uint64_t)ledger->off_cpu_ns : 0;
	watched->queued.waited_ns += taken.waited_ns;
	watched->queued.turns = total.turns;
	ledger->off_cpu_ns -= (int64_t)taken.waited_ns;
	return taken;
}

/* `before` and `after` are where the last look and this one found it blocked, or NULL. */
static void book_runnable(struct watched_thread *watched, struct task_queueing runnable,
			  struct sighting *before, struct sighting *after)
{
	struct ledger *ledger = &watched->ledger;
	uint64_t ran_ns = ledger->cpu_ns - watched->cpu_when_blocked_ns;
	struct sighting *woken_in = before ? before : ran_ns > LONG_RUN_NS ? NULL : after;
	uint64_t woken_ns = woken_in ? runnable.waited_ns : 0;

	/* Of several waits with long runs between them, only the first came of waking. */
	if (runnable.turns > 1 && ran_ns / runnable.turns > LONG_RUN_NS / 2)
		woken_ns /= runnable.turns;
	atomic_fetch_add_explicit(&ledger->preempted_ns, runnable.waited_ns - woken_ns,
				  memory_order_relaxed);
	if (woken_in)
		woken_in->runnable_ns += woken_ns;
	/* Until its clock moved, we took it to be blocked still. */
	if (before)
		before->claim_ns -=
			woken_ns < before->claim_ns / 2 ? woken_ns : before->claim_ns / 2;
}

static struct sighting *keep_captured(struct ledger *ledger)
{
	return ledger_sighting(ledger, &captured.trace, captured.tags, (size_t)captured.tag_bytes);
}

static void look_closely(struct watched_thread *watched, const struct look *look, uint64_t clock_ns)
{
	struct ledger *ledger = &watched->ledger;
	struct sighting *before = ledger->current;
	struct sighting *after = NULL;
	uint64_t claim_ns = look->now_ns - watched->looked_ns;

	watched->generation = generation(watched->ledger.thread);
	if (recording.wants_thread_name)
		task_read_name(ledger->thread->tid, ledger->name);
	enum finding finding = find(ledger, &clock_ns);
	if (finding == FOUND_BLOCKED && captured.is_provisional)
		watched->generation--;
	if (finding == FOUND_BLOCKED && !(after = keep_captured(ledger))) {
		ledger_settle(ledger, look_slack_ns(look), false);
		before = NULL;
		after = keep_captured(ledger);
	}
	uint64_t off_cpu_ns = advance(watched, look->now_ns, clock_ns);
	struct task_queueing runnable = take_runnable(watched);
	uint64_t unexplained_ns =
		off_cpu_ns > runnable.waited_ns ? off_cpu_ns - runnable.waited_ns : 0;

	if (look->is_dormant && before) { /* it left at some point of a long gap */
		before->claim_ns += claim_ns / 2;
		claim_ns -= claim_ns / 2;
	}
	bool was_stalled = !look->is_dormant && claim_ns > STALL_NS + look_slack_ns(look);
	if (after && (after == before || !was_stalled))
		after->claim_ns += claim_ns;
	else if (was_stalled || (finding == FOUND_BUSY && !watched->knows_queued))
		ledger->unseen_claim_ns += unexplained_ns;
	else if (finding == FOUND_NOTHING)
		ledger->unseen_claim_ns += claim_ns;

	book_runnable(watched, runnable, before, after);
	ledger->current = after;
	if (after)
		watched->cpu_when_blocked_ns = clock_ns;
}

static void stay(struct watched_thread *watched, uint64_t now_ns)
{
	watched->ledger.current->claim_ns += advance(watched, now_ns, watched->ledger.cpu_ns);
}

bool look_at(struct watched_thread *watched, const struct look *look)
{
	const struct ledger *ledger = &watched->ledger;
	uint64_t clock_ns = cpu_clock_of(ledger->thread);

	if (clock_ns == 0 || clock_ns < ledger->cpu_ns)
		return false;
	if (clock_ns == ledger->cpu_ns && ledger->current &&
	    watched->generation == generation(ledger->thread))
		stay(watched, look->now_ns);
	else
		look_closely(watched, look, clock_ns);
	return true;
}

void look_at_clocks(struct watched_thread *watched, uint64_t now_ns)
{
	struct ledger *ledger = &watched->ledger;
	uint64_t clock_ns = cpu_clock_of(ledger->thread);

	if (clock_ns == 0 || clock_ns < ledger->cpu_ns)
		return;
	if (clock_ns == ledger->cpu_ns && ledger->current) {
		stay(watched, now_ns);
		return;
	}
	/* One that has hardly run since it was seen blocked has most likely just woken there. */
	bool has_just_woken = ledger->current && clock_ns - ledger->cpu_ns < LONG_RUN_NS &&
			      now_ns - watched->looked_ns < NS_PER_SECOND + STALL_NS;
	uint64_t off_cpu_ns = advance(watched, now_ns, clock_ns);
	if (has_just_woken)
		ledger->current->claim_ns += off_cpu_ns;
	ledger->current = NULL;
}
