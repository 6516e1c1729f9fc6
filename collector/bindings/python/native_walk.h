/*
 * Hands out a sample's native frames, from one call to the eval function to the next. The unwinder
 * can't cross the code that Python's JIT and its perf trampolines make, but an anchor tells exactly
 * where the next call's frame lies, so unwinding starts again from there.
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

/* Of the sample's native frames. It is good until the next call with that walk. */
struct native_range {
	uint32_t first;
	uint32_t end;
};

/* With the GIL, called from Python code, once there is a ring. Learns the eval function's frame. */
void native_walk_prepare(void);

/* The rest is safe in a handler. `first` is how many frames to pass over at the leaf. */
void native_walk_begin(struct native_walk *walk, struct interpreter_sample *sample,
		       struct peek *peek, const PyThreadState *state, uint32_t first);
/* The frames that the call with this anchor has called. */
struct native_range native_walk_to_anchor(struct native_walk *walk, uintptr_t anchor);
/* The callers of the last call. None if they are not known, or only start a process or thread. */
struct native_range native_walk_to_root(struct native_walk *walk);
/* If the leaf is the eval function: passes over it, and tells how far up the stack the call before
 * it lies. Otherwise 0. Either way the sample's native frames may have been replaced. */
uintptr_t native_walk_skip_call(struct native_walk *walk);
/* Whether the whole frame of the call with this anchor lies between two stack pointers. */
bool native_walk_call_fits(uintptr_t anchor, uintptr_t low, uintptr_t high);

static inline uint32_t module_of(const void *function)
{
	return frame_module(collector->frame_at((uintptr_t)function));
}

#endif
