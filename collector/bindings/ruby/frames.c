#include "collector/bindings/ruby/frames.h"
#include "collector/bindings/ruby/fiber_tags.h"
#include "collector/bindings/ruby/guard.h"
#include "collector/bindings/ruby/job.h"
#include "collector/bindings/ruby/thread_names.h"
#include "collector/bindings/ruby/walk.h"
#include "shm/base/clock.h"

#include <alloca.h>
#include <stdatomic.h>

#define DEFERRED_SLOTS 16
#define MAX_DEFERRED_NS NS_PER_SECOND

/* CPU time whose stack could not be read, and is taken at the next safe point instead. */
struct deferred {
	const struct vm_fiber *fiber;
	uint64_t weight_ns;
	_Atomic enum slot_state state;
	uint32_t tid;
	uint32_t capacity;
	bool is_in_gc;
	bool is_in_kernel;
};

static struct deferred deferred[DEFERRED_SLOTS];
static struct job deferred_job;
static _Atomic bool is_ready;

static void write_deferred(const struct deferred *slot)
{
	struct ringprof_saved_tags tags;
	struct interpreter_sample sample = {
		.type = RECORD_CPU,
		.weight = slot->weight_ns,
		.is_own_thread = true,
		.tid = slot->tid,
		.frames = alloca(slot->capacity * sizeof *sample.frames),
		.capacity = slot->capacity,
		.tags = &tags,
		.scratch_tags = &tags,
	};
	struct walk walk = {.sample = &sample, .fiber = slot->fiber, .is_in_gc = slot->is_in_gc};

	tags.opaque[0] = 0;
	/* We need only the epochs here. At a safe point, the garbage collector can see the objects
	 * that we refer to. */
	enum gc_state gc = gc_watch_enter(&walk.naming.epochs);
	gc_watch_leave();
	if (gc == GC_IDLE && slot->fiber == vm_own_fiber()) {
		ringprof_tags_save(&tags);
		fiber_tags_add(&sample, slot->fiber);
		walk_at_safe_point(&walk);
	}
	walk_finish(&walk);
	sample.flags |= slot->is_in_kernel ? RECORD_KERNEL : 0;
	collector->write(&sample);
}

static void write_all_deferred(void *unused)
{
	(void)unused;
	for (struct deferred *slot = deferred; slot < deferred + DEFERRED_SLOTS; slot++)
		if (slot_claim(&slot->state, SLOT_READY)) {
			write_deferred(slot);
			slot->state = SLOT_FREE;
		}
}

static bool defer(const struct walk *walk)
{
	const struct interpreter_sample *sample = walk->sample;
	struct deferred *found = NULL;

	if (sample->type != RECORD_CPU || !ruby_thread_has_gvl_p())
		return false;
	for (struct deferred *slot = deferred; !found && slot < deferred + DEFERRED_SLOTS; slot++) {
		if (slot_claim(&slot->state, SLOT_FREE)) {
			slot->fiber = walk->fiber;
			slot->weight_ns = 0;
			slot->tid = sample->tid;
			slot->capacity = sample->capacity;
			slot->is_in_gc = walk->is_in_gc;
			slot->is_in_kernel = sample->is_in_kernel;
			found = slot;
		} else if (slot->fiber == walk->fiber && slot->is_in_gc == walk->is_in_gc &&
			   slot->is_in_kernel == sample->is_in_kernel &&
			   slot_claim(&slot->state, SLOT_READY)) {
			found = slot;
		}
	}
	if (!found)
		return false;

	/* Limit the deferred time: if it were held back for long, the exporter would count it as
	 * unsampled. */
	bool is_taken = found->fiber == walk->fiber && found->weight_ns < MAX_DEFERRED_NS &&
			job_request(&deferred_job);
	found->weight_ns += is_taken ? sample->weight : 0;
	found->state = found->weight_ns ? SLOT_READY : SLOT_FREE;
	return is_taken;
}

static enum interpreter_answer answer_for(struct walk *walk, enum gc_state gc)
{
	struct interpreter_sample *sample = walk->sample;

	walk->naming.is_gc_running = gc != GC_IDLE;

	bool was_read = gc != GC_MAY_COMPACT && walk_in_handler(walk);
	if (!walk_fiber_is_alive(walk) || (was_read && sample->count == 0))
		return INTERPRETER_NATIVE;
	/* Give our signal stack to a thread that register_thread has missed. The kernel installs it
	 * when the handler returns. Skip this if the thread's alternate stack is disabled, which
	 * means that it holds the frame of a handler that is still running. */
	if (sample->context && ((ucontext_t *)sample->context)->uc_stack.ss_size)
		((ucontext_t *)sample->context)->uc_stack = sample->signal_stack;
	fiber_tags_add(sample, walk->fiber);
	walk->is_in_gc = gc == GC_RUNNING && sample->is_own_thread && ruby_thread_has_gvl_p();
	if (!was_read && defer(walk))
		return INTERPRETER_DEFERRED;
	sample->is_provisional = !was_read && gc != GC_IDLE;
	walk_finish(walk);
	return INTERPRETER_ANSWERED;
}

static enum interpreter_answer add_frames(struct interpreter_sample *sample)
{
	struct walk walk = {.sample = sample, .fiber = is_ready ? vm_fiber_of(sample) : NULL};

	if (!walk.fiber)
		return INTERPRETER_NATIVE;

	enum gc_state gc = gc_watch_enter(&walk.naming.epochs);
	enum interpreter_answer answer =
		gc == GC_VM_GONE ? INTERPRETER_NATIVE : answer_for(&walk, gc);
	gc_watch_leave();
	return answer;
}

/* When the collector was loaded late, it can't interpose pthread_create, so we register Ruby's
 * threads. */
static void on_thread_begin(rb_event_flag_t event, VALUE data, VALUE self, ID method, VALUE class)
{
	(void)event, (void)data, (void)self, (void)method, (void)class;
	collector->register_thread();
	thread_names_begin_thread();
}

const char *frames_attach(void)
{
	static const struct interpreter ruby = {.abi = INTERPRETER_ABI,
						.add_frames = add_frames,
						.unwinds_on_demand = true,
						.frees_signal_stacks = true};

	if (collector)
		return NULL;
	collector = ringprof_private_attach(&ruby);
	if (!collector)
		return ringprof_last_error();
	if (guard_install() < 0)
		return "no handler for SIGSEGV can be installed";
	gc_watch_start();
	names_start();
	job_prepare(&deferred_job, write_all_deferred);
	rb_add_event_hook(on_thread_begin, RUBY_EVENT_THREAD_BEGIN, Qnil);
	collector->register_thread();
	is_ready = true;
	return NULL;
}

void frames_after_fork(void)
{
	for (size_t i = 0; i < DEFERRED_SLOTS; i++)
		deferred[i].state = SLOT_FREE;
}
