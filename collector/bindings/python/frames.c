/*
 * The eval function publishes its part of the frame chain before it has filled it in, so any link
 * may be garbage. We read a frame directly only if it lies where active frames are kept: on the
 * thread's C stack, in its data stack, or in a generator that it is running. Any other is read by
 * copy.
 */
#include "collector/bindings/python/frames.h"

#if PYTHON_MINOR >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PYTHON_MINOR >= 11
#include <internal/pycore_frame.h>
#else
#include <frameobject.h>
#endif

#if PYTHON_MINOR == 10
typedef CFrame eval_call;
#elif PYTHON_MINOR <= 12
typedef _PyCFrame eval_call;
#endif

static bool lies_in(uintptr_t address, size_t size, uintptr_t low, uintptr_t high)
{
	return address >= low && address < high && size <= high - address;
}

static bool is_on_c_stack(const struct frame_walk *walk, uintptr_t address, size_t size)
{
	return lies_in(address, size, walk->stack_low, walk->stack_high);
}

#if PYTHON_MINOR <= 12
static bool read_call(struct frame_walk *walk, eval_call *call)
{
	return peek_read(walk->peek, is_on_c_stack(walk, walk->cframe, sizeof *call), call,
			 walk->cframe, sizeof *call);
}
#endif

#if PYTHON_MINOR <= 11
static uintptr_t take_anchor(struct frame_walk *walk)
{
	uintptr_t anchor = walk->cframe;
	eval_call call;

	walk->cframe = read_call(walk, &call) ? (uintptr_t)call.previous : 0;
	return anchor;
}
#endif

/* Finds the part of the C stack that is in use. The stack's full bounds also include pages that
 * were never mapped. */
static void bound_c_stack(struct frame_walk *walk, const struct interpreter_sample *sample)
{
	uintptr_t pointer = sample->native_count ? sample->native_sps[0] : 0;

	if (lies_in(pointer, 1, sample->stack_low, sample->stack_high)) {
		walk->stack_low = pointer;
		walk->stack_high = sample->stack_high;
	}
}

bool frame_walk_begin(struct frame_walk *walk, struct peek *peek, const PyThreadState *state,
		      const struct interpreter_sample *sample)
{
	*walk = (struct frame_walk){
		.peek = peek, .state = state, .running_generator = state->exc_info};
	bound_c_stack(walk, sample);
#if PYTHON_MINOR == 10
	walk->cframe = (uintptr_t)state->cframe;
	walk->next = (uintptr_t)state->frame;
#elif PYTHON_MINOR <= 12
	eval_call call;

	walk->cframe = (uintptr_t)state->cframe;
	if (!read_call(walk, &call))
		return false;
	walk->next = (uintptr_t)call.current_frame;
#else
	walk->next = (uintptr_t)state->current_frame;
#endif
#if PYTHON_MINOR >= 11
	walk->chunk = state->datastack_chunk;
#endif
	return true;
}

bool frame_walk_skip_call(struct frame_walk *walk, uintptr_t distance_bytes)
{
#if PYTHON_MINOR == 11 || PYTHON_MINOR == 12
	eval_call call;

	walk->cframe += distance_bytes;
	if (distance_bytes == 0 || !read_call(walk, &call))
		return false;
	walk->next = (uintptr_t)call.current_frame;
	return true;
#else
	(void)walk, (void)distance_bytes;
	return false;
#endif
}

#if PYTHON_MINOR == 10

/* In 3.10, frames are objects, and are linked before they are published. */
bool frame_walk_step(struct frame_walk *walk, struct python_frame *frame)
{
	PyFrameObject raw;

	if (!peek_read(walk->peek, true, &raw, walk->next, offsetof(PyFrameObject, f_lineno)))
		return false;
	*frame = (struct python_frame){(uintptr_t)raw.f_code, raw.f_lasti, take_anchor(walk)};
	walk->next = (uintptr_t)raw.f_back;
	return true;
}

#else

#define FRAME_HEAD_BYTES offsetof(_PyInterpreterFrame, localsplus)
/* The data stack's chunks and the running generators are listed in the same order as the frames. So
 * each search starts where the last one ended, and tries only this many entries. */
#define LOOK_AHEAD 8

static bool is_in_data_stack(struct frame_walk *walk, uintptr_t address)
{
	const _PyStackChunk *chunk = walk->chunk;

	for (int i = 0; chunk && i < LOOK_AHEAD; i++, chunk = chunk->previous)
		if (lies_in(address, FRAME_HEAD_BYTES, (uintptr_t)chunk,
			    (uintptr_t)chunk + chunk->size)) {
			walk->chunk = chunk;
			return true;
		}
	return false;
}

static bool is_in_running_generator(struct frame_walk *walk, uintptr_t address)
{
	uintptr_t wanted =
		address - offsetof(PyGenObject, gi_iframe) + offsetof(PyGenObject, gi_exc_state);
	const _PyErr_StackItem *item = walk->running_generator;

	for (int i = 0; item && i < LOOK_AHEAD; i++, item = item->previous_item)
		if ((uintptr_t)item == wanted && item->previous_item) {
			walk->running_generator = item;
			return true;
		}
	return false;
}

static bool is_active_frame(struct frame_walk *walk, uintptr_t address)
{
	return walk->peek->is_own_thread &&
	       (is_on_c_stack(walk, address, FRAME_HEAD_BYTES) || is_in_data_stack(walk, address) ||
		is_in_running_generator(walk, address));
}

bool frame_walk_step(struct frame_walk *walk, struct python_frame *frame)
{
	uintptr_t address = walk->next;
	_PyInterpreterFrame raw;

	if (address % sizeof(void *) ||
	    !peek_read(walk->peek, is_active_frame(walk, address), &raw, address, FRAME_HEAD_BYTES))
		return false;
	walk->next = (uintptr_t)raw.previous;
#if PYTHON_MINOR == 11
	frame->anchor = *(const uint8_t *)&raw.is_entry ? take_anchor(walk) : 0;
#else
	bool is_entry = raw.owner > FRAME_OWNED_BY_FRAME_OBJECT;

	*frame = (struct python_frame){.anchor = is_entry ? address : 0};
	if (is_entry)
		return true;
#endif

#if PYTHON_MINOR <= 12
	uintptr_t instruction = (uintptr_t)raw.prev_instr;
	frame->code = (uintptr_t)raw.f_code;
#elif PYTHON_MINOR == 13
	uintptr_t instruction = (uintptr_t)raw.instr_ptr;
	frame->code = (uintptr_t)raw.f_executable;
#else
	uintptr_t instruction = (uintptr_t)raw.instr_ptr;
	frame->code = raw.f_executable.bits & ~(uintptr_t)3; /* without the pointer's tag bits */
#endif
	frame->offset =
		(int64_t)(instruction - frame->code - offsetof(PyCodeObject, co_code_adaptive)) /
		(int64_t)sizeof(uint16_t);
	return frame->code != 0;
}

#endif

uintptr_t frame_walk_next_anchor(struct frame_walk *walk)
{
	struct python_frame frame = {0};

	for (int i = 0; i < SEGMENT_MAX_DEPTH && walk->next && !frame.anchor; i++)
		if (!frame_walk_step(walk, &frame))
			return 0;
	return frame.anchor;
}
