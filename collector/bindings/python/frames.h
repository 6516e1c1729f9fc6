/* Walks a thread's Python frames, leaf first, wherever the thread was interrupted. Safe in a
 * handler. */
#ifndef COLLECTOR_BINDINGS_PYTHON_FRAMES_H
#define COLLECTOR_BINDINGS_PYTHON_FRAMES_H

#include "collector/bindings/python/peek.h"

struct python_frame {
	uintptr_t code; /* unchecked; 0 for a frame that is only an anchor */
	int64_t offset; /* in code units; -1 before the first instruction */
	/* Set in the last frame of a call to the eval function: an address in that call's part of
	 * the C stack. */
	uintptr_t anchor;
};

struct frame_walk {
	struct peek *peek;
	const PyThreadState *state;
	uintptr_t stack_low;
	uintptr_t stack_high;
	uintptr_t next;   /* 0 at the end */
	uintptr_t cframe; /* up to 3.11: the anchor of the call that runs `next` */
	const void *chunk;
	const _PyErr_StackItem *running_generator;
};

/* Both return false when the chain is broken. `state` may be a copy. */
bool frame_walk_begin(struct frame_walk *walk, struct peek *peek, const PyThreadState *state,
		      const struct interpreter_sample *sample);
bool frame_walk_step(struct frame_walk *walk, struct python_frame *frame);
/* Python 3.11 and 3.12 publish a call before they link it to the one before. For a walk that has
 * just begun: goes to that one, which lies this much further up the stack. */
bool frame_walk_skip_call(struct frame_walk *walk, uintptr_t distance_bytes);
/* Goes on to the end of the current call. 0 when that is out of reach. */
uintptr_t frame_walk_next_anchor(struct frame_walk *walk);

#endif
