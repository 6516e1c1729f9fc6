/*
 * Describes the few internals of Ruby that we need and its public headers don't give. They are the
 * same from 3.1 to 4.0, and are checked against the running interpreter when we are loaded.
 */
#ifndef COLLECTOR_BINDINGS_RUBY_VM_H
#define COLLECTOR_BINDINGS_RUBY_VM_H

#include "collector/interpreter.h"

#include <ruby.h>
#include <ruby/debug.h>
#include <ruby/version.h>

#define VM_VERSION (RUBY_API_VERSION_MAJOR * 100 + RUBY_API_VERSION_MINOR)
#define VM_OLDEST_VERSION 301
#define VM_NEWEST_VERSION 400

/* The first fields of a control frame (rb_control_frame_t). */
struct vm_frame {
	const void *pc;
	const void *sp;
	const void *iseq;
	VALUE self;
};

/* The first fields of an execution context (rb_execution_context_t). Each fiber has one. */
struct vm_fiber {
	const VALUE *stack;
	size_t stack_words;
	const struct vm_frame *top; /* frames grow down from the end of `stack` */
	uintptr_t catch_point;      /* points into the C frame of the innermost interpreter loop */
};

/* NULL until we are attached to the collector. */
extern const struct interpreter_services *collector;

/* With the GVL. False when this Ruby is not as described here. */
bool vm_find_layout(void);

/* The functions below are safe in a handler. These two return NULL for a thread that is not Ruby's,
 * or if vm_find_layout() failed. */
const struct vm_fiber *vm_own_fiber(void);
const struct vm_fiber *vm_fiber_of(const struct interpreter_sample *sample);

/* With signals blocked. Makes Ruby's functions on this thread treat `fiber` as the current one.
 * Returns the previous one, which the caller must put back. */
const struct vm_fiber *vm_swap_current_fiber(const struct vm_fiber *fiber);
/* With signals blocked. Whether Ruby's table look-ups take a lock, as they do once a Ractor has
 * been made. */
bool vm_lookups_lock(void);

static inline bool vm_frame_is_on_stack(const struct vm_fiber *fiber, const struct vm_frame *frame)
{
	uintptr_t top = (uintptr_t)fiber->top;

	return fiber->stack && fiber->stack_words <= INT32_MAX && top >= (uintptr_t)fiber->stack &&
	       (uintptr_t)frame >= top &&
	       (uintptr_t)(frame + 1) <= (uintptr_t)(fiber->stack + fiber->stack_words);
}

/* Exported by every version, but declared only by later ones. */
int ruby_thread_has_gvl_p(void); /* NOLINT(readability-redundant-declaration) */

#endif
