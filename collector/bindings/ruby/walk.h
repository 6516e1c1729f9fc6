/* Reads one fiber's stack into a sample. */
#ifndef COLLECTOR_BINDINGS_RUBY_WALK_H
#define COLLECTOR_BINDINGS_RUBY_WALK_H

#include "collector/bindings/ruby/names.h"

struct walk {
	struct interpreter_sample *sample;
	const struct vm_fiber *fiber;
	struct naming_context naming;
	bool is_in_gc;

	struct vm_fiber fiber_copy; /* zeros when the fiber could not be read */
	bool wants_lines;
	bool is_in_c_method;
	bool is_cut;
	bool is_done;
};

/* These put Ruby's frames into the sample, and return false if they can't be read. Call
 * walk_in_handler() between gc_watch_enter() and gc_watch_leave(). */
bool walk_in_handler(struct walk *walk);
bool walk_at_safe_point(struct walk *walk);

/* May be called with or without a walk before it. Returns false for a thread that is starting or
 * ending: its fiber may have been freed, and must not be touched. */
bool walk_fiber_is_alive(struct walk *walk);

/* Puts "(gc)" or the native leaf frames on top of Ruby's. If Ruby's frames could not be read, a
 * marker frame takes their place. */
void walk_finish(struct walk *walk);

#endif
