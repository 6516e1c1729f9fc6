/*
 * Turns what rb_profile_frames gives into ids of names in the ring. A name is read on the spot,
 * without allocating, so it is there even if Ruby never runs again.
 */
#ifndef COLLECTOR_BINDINGS_RUBY_NAMES_H
#define COLLECTOR_BINDINGS_RUBY_NAMES_H

#include "collector/bindings/ruby/gc_watch.h"
#include "collector/bindings/ruby/vm.h"

/* What holds for all the frames of one stack. */
struct naming_context {
	struct gc_epochs epochs;
	bool is_gc_running;
	bool is_at_safe_point;
};

/* With the GVL, once. */
void names_start(void);

/* Under the guard, or at a safe point. False when `frame` is not a method or a piece of code. */
bool names_find(VALUE frame, const struct naming_context *naming, uint32_t *id);
/* Likewise. Whether it is code outside any method. */
bool names_is_iseq(VALUE frame);
/* Has the processor fetch what names_find() will look at. */
void names_prefetch(VALUE frame);
/* Safe in a handler. A frame that stands for no code, such as "(gc)". */
uint64_t names_marker(const char *text);

#endif
