#include "collector/bindings/python/native_walk.h"
#include "collector/base/arch.h"
#include "collector/bindings/python/frames.h"
#include "collector/bindings/python/greenlets.h"

#include <pthread.h>

/* On both architectures: a frame pointer or padding, and then the return address. */
#define TRAMPOLINE_FRAME_BYTES 16
/* The JIT's code runs right under the eval function, with a small frame. Code that another compiler
 * made, such as numba, is reached through an extension, and so lies further down the stack. */
#define MAX_JIT_FRAME_BYTES 384
/* Enough frames to get from most eval calls to the next. */
#define USUAL_GAP_FRAMES 16

/* Offsets from an anchor. The eval function's frame has the same layout in every call. */
static struct interpreter_frame_layout eval_frame;
static _Atomic bool is_eval_frame_known;

void native_walk_prepare(void)
{
	struct peek peek = {.is_own_thread = true};
	struct frame_walk walk;

	/* Without a ring, the collector has not yet found out how it may copy memory. */
	if (is_eval_frame_known || !collector || !collector->profiles() ||
	    !frame_walk_begin(&walk, &peek, PyThreadState_Get(), &(struct interpreter_sample){0}))
		return;
	is_eval_frame_known = collector->measure_frame(_PyEval_EvalFrameDefault,
						       frame_walk_next_anchor(&walk), &eval_frame);
}

static struct interpreter_frame_layout eval_layout(void)
{
	return is_eval_frame_known ? eval_frame : (struct interpreter_frame_layout){0};
}

bool native_walk_call_fits(uintptr_t anchor, uintptr_t low, uintptr_t high)
{
	struct interpreter_frame_layout layout = eval_layout();

	return anchor >= low - layout.sp_off && anchor <= high - layout.caller_sp_off;
}

void native_walk_begin(struct native_walk *walk, struct interpreter_sample *sample,
		       struct peek *peek, const PyThreadState *state, uint32_t first)
{
	uintptr_t sp = sample->native_count ? sample->native_sps[0] : 0;

	*walk = (struct native_walk){
		.sample = sample,
		.peek = peek,
		.state = state,
		.interpreter_module = module_of(_PyEval_EvalFrameDefault),
		.next = first,
		.leaf_sp = sp >= sample->stack_low && sp < sample->stack_high ? sp : 0,
	};
}

static uint32_t module_at(const struct native_walk *walk, uint32_t index)
{
	return frame_module(walk->sample->native_frames[index]);
}

static bool is_in_use(const struct native_walk *walk, uintptr_t address)
{
	return walk->leaf_sp && address >= walk->leaf_sp &&
	       address <= walk->sample->stack_high - sizeof(uintptr_t);
}

/* 0 when it can't be read. */
static uintptr_t stack_word(const struct native_walk *walk, uintptr_t address)
{
	uintptr_t word;

	if (!peek_read(walk->peek, is_in_use(walk, address), &word, address, sizeof word))
		return 0;
	return word;
}

static uintptr_t return_address_at(const struct native_walk *walk, uintptr_t address)
{
	return arch_strip_return_address(stack_word(walk, address));
}

static bool returns_to_module(const struct native_walk *walk, uintptr_t address)
{
	return module_of((void *)return_address_at(walk, address)) != 0;
}

/* Whether a frame outside any module is a perf trampoline. Under -X perf, the interpreter calls the
 * eval function through one, which the perf map names after the Python function. Because of tail
 * calls, it may return straight to an extension. */
static bool is_trampoline(const struct native_walk *walk, uintptr_t sp)
{
	/* An interpreter other than the main one may be freed while we inspect its thread. */
	return PYTHON_MINOR >= 12 && walk->state->interp == PyInterpreterState_Main() &&
	       _PyInterpreterState_GetEvalFrameFunc(walk->state->interp) !=
		       _PyEval_EvalFrameDefault &&
	       (returns_to_module(walk, sp + sizeof(uintptr_t)) || returns_to_module(walk, sp));
}

static bool find_caller(const struct native_walk *walk, uintptr_t anchor,
			struct interpreter_caller *caller)
{
	uintptr_t sp = anchor + eval_frame.caller_sp_off;
	uintptr_t fp = stack_word(walk, anchor + eval_frame.caller_fp_off);
	uintptr_t return_address = return_address_at(walk, anchor + eval_frame.return_address_off);

	if (module_of((void *)return_address) == 0) {
		if (!is_trampoline(walk, sp))
			return false;
		fp = fp == sp ? stack_word(walk, sp) : fp;
		return_address = return_address_at(walk, sp + sizeof(uintptr_t));
		sp += TRAMPOLINE_FRAME_BYTES;
	}
	*caller = (struct interpreter_caller){return_address, sp, fp, is_in_use(walk, sp)};
	return true;
}

/* Unwinds at least as far as the stack address `goal`, if it can. */
static void resume(struct native_walk *walk, uintptr_t goal)
{
	struct interpreter_sample *sample = walk->sample;
	struct interpreter_caller caller;
	bool has_caller = is_eval_frame_known && find_caller(walk, walk->resume_anchor, &caller);

	walk->resume_anchor = 0;
	walk->next = 0;
	if (!has_caller) {
		sample->native_count = 0;
		sample->flags = RECORD_INCOMPLETE;
		return;
	}
	collector->unwind_from(sample, &caller, USUAL_GAP_FRAMES);
	if (sample->flags & RECORD_TRUNCATED && sample->native_sps[sample->native_count] <= goal)
		collector->unwind_from(sample, &caller, sample->capacity);
}

/* Whether a frame outside any module, called by the eval call with this anchor, is Python's JIT
 * code or a trampoline. */
static bool is_made_by_python(const struct native_walk *walk, uint32_t index, uintptr_t anchor)
{
	uintptr_t sp = walk->sample->native_sps[index];

	return (PYTHON_MINOR >= 13 && sp + MAX_JIT_FRAME_BYTES >= anchor + eval_layout().sp_off) ||
	       is_trampoline(walk, sp);
}

/*
 * Returns the end of the frames to show, given the first frame that lies outside any module. Code
 * that Python generated is left out, since it represents a Python function that the stack already
 * has. Past another compiler's code the unwinder followed frame pointers, which we trust if they
 * led as far as this eval call.
 */
static uint32_t end_of_generated_code(const struct native_walk *walk, uint32_t first,
				      uintptr_t anchor)
{
	const struct interpreter_sample *sample = walk->sample;
	uint32_t end = first;

	if (is_made_by_python(walk, first, anchor))
		return first;
	while (end < sample->native_count && sample->native_sps[end + 1] <= anchor &&
	       (module_at(walk, end) != 0 || !is_made_by_python(walk, end, anchor)))
		end++;
	return end < sample->native_count ? Py_MAX(end, first + 1) : first + 1;
}

struct native_range native_walk_to_anchor(struct native_walk *walk, uintptr_t anchor)
{
	const struct interpreter_sample *sample = walk->sample;

	if (walk->resume_anchor)
		resume(walk, anchor);

	struct native_range range = {walk->next, walk->next};
	while (range.end < sample->native_count && sample->native_sps[range.end + 1] <= anchor &&
	       module_at(walk, range.end) != 0)
		range.end++;
	walk->next = range.end;
	walk->last_anchor = anchor;

	if (range.end == sample->native_count) {
		walk->resume_anchor = sample->flags ? anchor : 0;
	} else if (module_at(walk, range.end) == walk->interpreter_module) {
		if (range.end + 1 == sample->native_count || module_at(walk, range.end + 1) == 0)
			walk->resume_anchor = anchor;
	} else if (module_at(walk, range.end) == 0) {
		range.end = end_of_generated_code(walk, range.end, anchor);
		walk->resume_anchor = anchor;
	} else if (sample->flags & RECORD_GUESSED &&
		   !greenlets_is_greenlet_frame(sample->native_frames[range.end])) {
		/* Following a frame pointer has skipped the eval function's frame. */
		range.end += sample->native_sps[range.end] <= anchor;
		walk->resume_anchor = anchor;
	}
	return range;
}

/* We have no symbols here, but few of the interpreter's functions have a frame of exactly this
 * size. */
static bool looks_like_eval(const struct native_walk *walk, uint32_t index)
{
	const uint64_t *sps = walk->sample->native_sps + index;

	return index < walk->sample->native_count &&
	       module_at(walk, index) == walk->interpreter_module &&
	       sps[1] - sps[0] == (uint64_t)(eval_frame.caller_sp_off - eval_frame.sp_off);
}

uintptr_t native_walk_skip_call(struct native_walk *walk)
{
	const struct interpreter_sample *sample = walk->sample;

	if (!is_eval_frame_known || !looks_like_eval(walk, 0))
		return 0;

	uintptr_t leaf_sp = sample->native_sps[0];
	walk->resume_anchor = leaf_sp - eval_frame.sp_off;
	resume(walk, UINTPTR_MAX);
	for (uint32_t i = 0; i < sample->native_count; i++)
		if (looks_like_eval(walk, i))
			return sample->native_sps[i] - leaf_sp;
	return 0;
}

/* Whether the outermost Python frame has native callers other than the code that starts any process
 * or thread. */
static bool has_native_caller(const struct native_walk *walk)
{
	for (uint32_t i = walk->next; i + 1 < walk->sample->native_count; i++) {
		uint32_t module = module_at(walk, i);

		/* These two functions identify libc and libpthread. No program is likely to take
		 * their addresses, which could make them resolve to the program's own PLT. */
		if (module != walk->interpreter_module && module != module_of(lldiv) &&
		    module != module_of(pthread_getconcurrency))
			return true;
	}
	return false;
}

struct native_range native_walk_to_root(struct native_walk *walk)
{
	const struct interpreter_sample *sample = walk->sample;

	/* The native stack may have been truncated just past the last eval call, so unwind again
	 * from there. */
	if (sample->flags & RECORD_TRUNCATED &&
	    greenlets_find_frame(sample, walk->next) == sample->native_count)
		walk->resume_anchor = walk->last_anchor;
	if (walk->resume_anchor)
		resume(walk, UINTPTR_MAX);

	struct native_range range = {walk->next, greenlets_find_frame(sample, walk->next)};
	if (range.end == sample->native_count &&
	    (sample->flags & (RECORD_TRUNCATED | RECORD_INCOMPLETE) || !has_native_caller(walk)))
		range.end = range.first;
	return range;
}
