#include "collector/bindings/ruby/walk.h"
#include "collector/base/arch.h"
#include "collector/bindings/ruby/guard.h"

#include <alloca.h>

#define GC_MARKER "(gc)"
#define UNREAD_MARKER "[ruby stack not readable]"
#define USUAL_NATIVE_DEPTH 12

static bool looks_alive(const struct walk *walk)
{
	const struct interpreter_sample *sample = walk->sample;
	uintptr_t sp = sample->context ? arch_context_stack_pointer(sample->context) : 0;
	uintptr_t catch_point = walk->fiber_copy.catch_point;

	/* A freed fiber's memory may belong to another thread by now. Its catch point then lies
	 * outside the used part of this thread's stack. */
	if (sp >= sample->stack_low && sp < sample->stack_high &&
	    (catch_point < sp || catch_point >= sample->stack_high))
		return false;
	return vm_frame_is_on_stack(&walk->fiber_copy, walk->fiber_copy.top);
}

bool walk_fiber_is_alive(struct walk *walk)
{
	return (walk->fiber_copy.top || collector->copy(&walk->fiber_copy, (uintptr_t)walk->fiber,
							sizeof walk->fiber_copy)) &&
	       looks_alive(walk);
}

static void read_stack(void *argument)
{
	struct walk *walk = argument;
	struct interpreter_sample *sample = walk->sample;

	walk->fiber_copy = *walk->fiber;
	if (!looks_alive(walk))
		return;
	if (!sample->is_own_thread)
		vm_swap_current_fiber(walk->fiber);
	walk->is_in_c_method = !walk->fiber_copy.top->pc;

	uint64_t *frames = sample->frames;
	int *lines = walk->wants_lines ? alloca(sample->capacity * sizeof *lines) : NULL;
	int count = rb_profile_frames(0, (int)sample->capacity, (VALUE *)frames, lines);

	for (int i = 0; i < count; i++)
		names_prefetch(frames[i]);
	walk->is_cut = count == (int)sample->capacity;
	/* Some versions include the dummy frame at the root of the main thread, which never
	 * runs. */
	if (count > 1 && !walk->is_cut && lines && lines[count - 1] == 0 &&
	    names_is_iseq(frames[count - 1]))
		count--;
	for (int i = 0; i < count; i++) {
		uint32_t id;

		if (!names_find(frames[i], &walk->naming, &id))
			return;
		frames[i] = name_frame(id, lines && lines[i] > 0 ? (uint32_t)lines[i] : 0);
	}
	sample->count = (uint32_t)count;
	walk->is_done = true;
}

bool walk_at_safe_point(struct walk *walk)
{
	walk->naming.is_at_safe_point = true;
	walk->wants_lines = true;
	read_stack(walk);
	return walk->is_done;
}

static bool read_guarded(struct walk *walk, bool wants_lines)
{
	walk->wants_lines = wants_lines;

	bool survived = guard_run(read_stack, walk, walk->sample->context);
	/* Restore the current fiber, which read_stack() or a fault may have left swapped. */
	vm_swap_current_fiber(walk->sample->is_own_thread ? walk->fiber : NULL);
	return survived;
}

/* After a fault, tries again without lines. They are the usual cause, since the JIT leaves the top
 * frame's pc unset. */
bool walk_in_handler(struct walk *walk)
{
	if (guard_is_in_place() && !read_guarded(walk, true))
		read_guarded(walk, false);
	return walk->is_done;
}

static uint32_t module_at(uintptr_t address)
{
	return frame_module(collector->frame_at(address));
}

/* Most samples are of the interpreter running Ruby code, and need no native stack at all. */
static bool may_have_leaves(const struct walk *walk, uint32_t ruby)
{
	const ucontext_t *context = walk->sample->context;

	if (!context || walk->is_in_c_method)
		return true;

	const uint64_t *slots = (const uint64_t *)((const char *)context + CONTEXT_REGISTERS_OFF);
	uint32_t module = module_at(slots[CONTEXT_PC_SLOT]);
	return module != ruby && module != 0;
}

/* Counts the native frames to show: from the leaf to the outermost frame outside Ruby's own module,
 * within the innermost interpreter loop. Code outside any module is the JIT's, and ends the
 * count. */
static uint32_t count_native_leaves(const struct walk *walk)
{
	struct interpreter_sample *sample = walk->sample;
	uintptr_t catch_point = walk->fiber_copy.catch_point;
	uint32_t leaves = 0;

	if (!sample->wants_native)
		return 0;

	uint32_t ruby = module_at((uintptr_t)rb_profile_frames);
	if (!may_have_leaves(walk, ruby))
		return 0;
	sample->unwind(sample, USUAL_NATIVE_DEPTH);
	if (sample->flags & RECORD_TRUNCATED &&
	    sample->native_sps[sample->native_count] < catch_point)
		sample->unwind(sample, sample->capacity);
	for (uint32_t i = 0; i < sample->native_count && sample->native_sps[i] < catch_point; i++) {
		uint32_t module = frame_module(sample->native_frames[i]);

		if (module == 0)
			break;
		if (module != ruby)
			leaves = i + 1;
	}
	/* While fibers switch, the catch point is on another stack. */
	return leaves == sample->native_count && !sample->flags ? 0 : leaves;
}

void walk_finish(struct walk *walk)
{
	struct interpreter_sample *sample = walk->sample;
	uint32_t leaves = walk->is_in_gc ? 1 : count_native_leaves(walk);

	if (!walk->is_done) {
		sample->frames[0] = names_marker(UNREAD_MARKER);
		sample->count = 1;
	}
	/* Ruby gets at least half of the room. */
	if (leaves + sample->count > sample->capacity && leaves > sample->capacity / 2)
		leaves = sample->capacity / 2;
	if (leaves + sample->count > sample->capacity) {
		sample->count = sample->capacity - leaves;
		walk->is_cut = true;
	}
	sample->flags = walk->is_cut ? RECORD_TRUNCATED : 0;
	if (!leaves)
		return;
	memmove(sample->frames + leaves, sample->frames, sample->count * sizeof *sample->frames);
	sample->count += leaves;
	if (walk->is_in_gc)
		sample->frames[0] = names_marker(GC_MARKER);
	else
		memcpy(sample->frames, sample->native_frames, leaves * sizeof *sample->frames);
}
