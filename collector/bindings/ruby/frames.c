#include "collector/bindings/ruby/frames.h"
#include "collector/bindings/ruby/fiber_tags.h"
#include "collector/bindings/ruby/guard.h"
#include "collector/bindings/ruby/job.h"
#include "collector/bindings/ruby/names.h"
#include "shm/clock.h"

#include <alloca.h>
#include <stdatomic.h>

#define GC_MARKER "(gc)"
#define UNREAD_MARKER "[ruby stack not readable]"
#define DEFERRED_SLOTS 16
#define MAX_DEFERRED_NS NS_PER_SECOND

struct walk {
	struct interpreter_sample *sample;
	const struct vm_fiber *fiber;
	struct naming naming;
	bool is_in_gc;
	bool wants_lines;
	bool is_done;
};

/* CPU time whose stack could not be read, and is taken at the next safe point instead. */
struct deferred {
	_Atomic enum {
		DEFERRED_FREE,
		DEFERRED_BUSY,
		DEFERRED_READY
	} state;
	const struct vm_fiber *fiber;
	uint64_t weight_ns;
	uint32_t tid;
	uint32_t capacity;
	bool is_in_gc;
};

static struct deferred deferred[DEFERRED_SLOTS];
static struct job deferred_job;
static _Atomic bool is_ready;

/* How many native frames go on top: from the outermost one that is not Ruby's own, within the
 * innermost run of the interpreter. Code outside any module is the JIT's. */
static uint32_t count_native_leaves(const struct interpreter_sample *sample, uintptr_t catch_point)
{
	if (!sample->wants_native)
		return 0;

	uint32_t ruby = frame_module(collector->frame_at((uintptr_t)rb_profile_frames));
	uint32_t leaves = 0;

	for (uint32_t i = 0; i < sample->native_count && sample->native_sps[i] < catch_point; i++) {
		uint32_t module = frame_module(sample->native_frames[i]);

		if (module == 0 || (module == ruby && catch_point == UINTPTR_MAX))
			break;
		if (module != ruby)
			leaves = i + 1;
	}
	/* While fibers switch, the catch point is on another stack. */
	return leaves == sample->native_count && !sample->flags ? 0 : leaves;
}

/* Leaves at least half of the room to Ruby. */
static void put_leaves(const struct walk *walk, uintptr_t catch_point)
{
	struct interpreter_sample *sample = walk->sample;
	uint32_t count = walk->is_in_gc ? 1 : count_native_leaves(sample, catch_point);

	sample->count = count < sample->capacity / 2 ? count : sample->capacity / 2;
	if (walk->is_in_gc)
		sample->frames[0] = names_marker(GC_MARKER);
	else if (sample->count)
		memcpy(sample->frames, sample->native_frames,
		       sample->count * sizeof *sample->frames);
}

/* Under the guard, or at a safe point. */
static void read_stack(void *argument)
{
	struct walk *walk = argument;
	struct interpreter_sample *sample = walk->sample;

	if (!sample->is_own_thread)
		vm_pretend_fiber(walk->fiber);
	sample->count = 0;
	walk->is_done = !walk->fiber->top; /* a thread that is starting or ending */
	if (walk->is_done)
		return;
	put_leaves(walk, walk->fiber->catch_point);

	uint64_t *frames = sample->frames + sample->count;
	int room = (int)(sample->capacity - sample->count);
	int *lines = walk->wants_lines ? alloca(room * sizeof *lines) : NULL;
	int count = rb_profile_frames(0, room, (VALUE *)frames, lines);
	bool is_cut = count == room;

	/* Some versions include the frame that lies under every main thread, which never runs. */
	if (count > 1 && !is_cut && lines && lines[count - 1] == 0 &&
	    names_is_code(frames[count - 1]))
		count--;
	for (int i = 0; i < count; i++)
		names_prefetch(frames[i]);
	for (int i = 0; i < count; i++) {
		uint32_t id;

		if (!names_find(frames[i], &walk->naming, &id))
			return;
		frames[i] = name_frame(id, lines && lines[i] > 0 ? (uint32_t)lines[i] : 0);
	}
	sample->count = count ? sample->count + (uint32_t)count : 0;
	sample->flags = is_cut ? RECORD_TRUNCATED : 0;
	walk->is_done = true;
}

/* It is most often a line that can't be read: the JIT leaves the top frame's position unset. */
static bool read_guarded(struct walk *walk)
{
	const struct vm_fiber *own = vm_pretend_fiber(NULL);

	vm_pretend_fiber(own);
	if (!guard_is_in_place())
		return false;
	walk->wants_lines = true;
	if (!guard_run(read_stack, walk, walk->sample->context)) {
		vm_pretend_fiber(own);
		walk->wants_lines = false;
		guard_run(read_stack, walk, walk->sample->context);
	}
	vm_pretend_fiber(own);
	return walk->is_done;
}

static void mark_unread(const struct walk *walk)
{
	struct interpreter_sample *sample = walk->sample;

	put_leaves(walk, UINTPTR_MAX);
	sample->frames[sample->count++] = names_marker(UNREAD_MARKER);
	sample->flags = 0;
}

static bool claim(struct deferred *slot, unsigned from)
{
	__typeof__(slot->state + 0) state = from;

	return atomic_compare_exchange_strong(&slot->state, &state, DEFERRED_BUSY);
}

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
	struct walk walk = {.sample = &sample,
			    .fiber = slot->fiber,
			    .naming.is_at_safe_point = true,
			    .is_in_gc = slot->is_in_gc,
			    .wants_lines = true};

	tags.opaque[0] = 0;
	if (gc_watch_enter(&walk.naming.eras) == GC_IDLE && slot->fiber == vm_own_fiber()) {
		ringprof_tags_save(&tags);
		fiber_tags_add(&sample, slot->fiber);
		read_stack(&walk);
	}
	gc_watch_leave();
	if (!walk.is_done || sample.count == 0)
		mark_unread(&walk);
	collector->write(&sample);
}

static void write_all_deferred(void *unused)
{
	(void)unused;
	for (struct deferred *slot = deferred; slot < deferred + DEFERRED_SLOTS; slot++)
		if (claim(slot, DEFERRED_READY)) {
			write_deferred(slot);
			slot->state = DEFERRED_FREE;
		}
}

static bool defer(const struct walk *walk)
{
	const struct interpreter_sample *sample = walk->sample;
	struct deferred *found = NULL;

	if (sample->type != RECORD_CPU || !ruby_thread_has_gvl_p())
		return false;
	for (struct deferred *slot = deferred; !found && slot < deferred + DEFERRED_SLOTS; slot++) {
		if (claim(slot, DEFERRED_FREE)) {
			slot->fiber = walk->fiber;
			slot->weight_ns = 0;
			slot->tid = sample->tid;
			slot->capacity = sample->capacity;
			slot->is_in_gc = walk->is_in_gc;
			found = slot;
		} else if (slot->fiber == walk->fiber && slot->is_in_gc == walk->is_in_gc &&
			   claim(slot, DEFERRED_READY)) {
			found = slot;
		}
	}
	if (!found)
		return false;

	/* Time that is held back for long would be booked as unsampled meanwhile. */
	bool is_taken = found->fiber == walk->fiber && found->weight_ns < MAX_DEFERRED_NS &&
			job_ask(&deferred_job);
	found->weight_ns += is_taken ? sample->weight : 0;
	found->state = found->weight_ns ? DEFERRED_READY : DEFERRED_FREE;
	return is_taken;
}

static enum interpreter_answer answer_for(struct walk *walk, enum gc_state gc)
{
	struct interpreter_sample *sample = walk->sample;

	fiber_tags_add(sample, walk->fiber);
	walk->naming.is_gc_running = gc != GC_IDLE;
	walk->is_in_gc = gc == GC_RUNNING && sample->is_own_thread && ruby_thread_has_gvl_p();
	if (gc != GC_MAY_COMPACT && read_guarded(walk))
		return sample->count ? INTERPRETER_ANSWERED : INTERPRETER_NATIVE;
	if (defer(walk))
		return INTERPRETER_DEFERRED;
	mark_unread(walk);
	return INTERPRETER_ANSWERED;
}

static enum interpreter_answer add_frames(struct interpreter_sample *sample)
{
	struct walk walk = {.sample = sample, .fiber = is_ready ? vm_fiber_of(sample) : NULL};

	if (!walk.fiber)
		return INTERPRETER_NATIVE;

	enum gc_state gc = gc_watch_enter(&walk.naming.eras);
	enum interpreter_answer answer =
		gc == GC_VM_GONE ? INTERPRETER_NATIVE : answer_for(&walk, gc);
	gc_watch_leave();
	return answer;
}

/* Where the collector was loaded late, it does not see threads start. */
static void on_thread_begin(rb_event_flag_t event, VALUE data, VALUE self, ID method, VALUE class)
{
	(void)event, (void)data, (void)self, (void)method, (void)class;
	collector->register_thread();
}

const char *frames_attach(void)
{
	static const struct interpreter ruby = {.abi = INTERPRETER_ABI, .add_frames = add_frames};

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
	is_ready = true;
	return NULL;
}

void frames_after_fork(void)
{
	for (size_t i = 0; i < DEFERRED_SLOTS; i++)
		deferred[i].state = DEFERRED_FREE;
}
