/* Walks a thread's Python frames, leaf first, wherever the thread was interrupted. Safe in a
 * handler. */
#ifndef COLLECTOR_BINDINGS_PYTHON_FRAMES_H
#define COLLECTOR_BINDINGS_PYTHON_FRAMES_H

#include "collector/bindings/python/peek.h"

struct python_frame {
	uintptr_t code; /* not validated; 0 for an entry frame, which has only an anchor */
	int64_t offset; /* in code units; -1 before the first instruction */
	/* An anchor is an address inside the C stack frame of one call to the eval function. It
	 * shows where that call's Python frames belong among the native ones. It is set in the
	 * outermost Python frame that the call runs, and is 0 in the others. */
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
/* Python 3.11 and 3.12 publish an eval call before they link it to the previous one. For a walk
 * that has just begun, this skips to the previous call, which lies `distance_bytes` further up the
 * stack. */
bool frame_walk_skip_call(struct frame_walk *walk, uintptr_t distance_bytes);
/* Walks to the end of the current eval call, and returns its anchor, or 0 if that can't be
 * reached. */
uintptr_t frame_walk_next_anchor(struct frame_walk *walk);

#endif
