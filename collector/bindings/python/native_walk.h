/*
 * Iterates over a sample's native frames, from one call to the eval function to the next.
 *
 * The unwinder can't cross the code that Python's JIT and its perf trampolines generate. But an
 * anchor (see frames.h) gives the exact position of the next eval call's frame, so unwinding
 * restarts from there.
 */
#ifndef COLLECTOR_BINDINGS_PYTHON_NATIVE_WALK_H
#define COLLECTOR_BINDINGS_PYTHON_NATIVE_WALK_H

#include "collector/bindings/python/peek.h"

struct native_walk {
	struct interpreter_sample *sample;
	struct peek *peek;
	const PyThreadState *state;
	uint32_t interpreter_module;
	uint32_t next;
	uintptr_t leaf_sp; /* 0 unless it lies in the thread's own stack */
	uintptr_t last_anchor;
	uintptr_t resume_anchor; /* if not 0, the frames beyond this call are yet to be unwound */
};

/* A range of indices into the sample's native frames. It is valid until the next call with that
 * walk. */
struct native_range {
	uint32_t first;
	uint32_t end;
};

/* With the GIL, called from Python code, once there is a ring. Measures the layout of the eval
 * function's stack frame. */
void native_walk_prepare(void);

/* The functions below are safe in a handler. `first` is how many frames to skip at the leaf. */
void native_walk_begin(struct native_walk *walk, struct interpreter_sample *sample,
		       struct peek *peek, const PyThreadState *state, uint32_t first);
/* Returns the native frames that the eval call with this anchor has called. */
struct native_range native_walk_to_anchor(struct native_walk *walk, uintptr_t anchor);
/* Returns the callers of the outermost eval call. The range is empty if they are not known, or are
 * only the start-up code of a process or thread. */
struct native_range native_walk_to_root(struct native_walk *walk);
/* If the leaf is the eval function, skips it and returns how far up the stack the previous eval
 * call lies. Otherwise returns 0. Either way, the sample's native frames may have been replaced. */
uintptr_t native_walk_skip_call(struct native_walk *walk);
/* Whether the whole frame of the call with this anchor lies between two stack pointers. */
bool native_walk_call_fits(uintptr_t anchor, uintptr_t low, uintptr_t high);

static inline uint32_t module_of(const void *function)
{
	return frame_module(collector->frame_at((uintptr_t)function));
}

#endif
