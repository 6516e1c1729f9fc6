/* Reads one fiber's stack into a sample. */
#ifndef COLLECTOR_BINDINGS_RUBY_WALK_H
#define COLLECTOR_BINDINGS_RUBY_WALK_H

#include "collector/bindings/ruby/names.h"

struct walk {
	struct interpreter_sample *sample;
	const struct vm_fiber *fiber;
	struct naming_context naming;
	bool is_in_gc;

	struct vm_fiber fiber_copy; /* a copy; zeros when it could not be read */
	bool wants_lines;
	bool is_in_c_method;
	bool is_cut;
	bool is_done;
};

/* These put Ruby's frames into the sample, and return false when those can't be read. The first
 * needs the garbage collector watched. */
bool walk_in_handler(struct walk *walk);
bool walk_at_safe_point(struct walk *walk);

/* After the attempt, or instead. False on a thread that is starting or ending: its fiber may have
 * been freed, and must not be touched. */
bool walk_fiber_is_alive(struct walk *walk);

/* Puts "(gc)" or the native leaf frames on top. Without Ruby's frames, it says that they lack. */
void walk_finish(struct walk *walk);

#endif
