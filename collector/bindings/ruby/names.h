/*
 * Turns the frames from rb_profile_frames into ids of names in the ring. A name is read at once,
 * without allocating, so it reaches the ring even if Ruby never runs again.
 */
#ifndef COLLECTOR_BINDINGS_RUBY_NAMES_H
#define COLLECTOR_BINDINGS_RUBY_NAMES_H

#include "collector/bindings/ruby/gc_watch.h"
#include "collector/bindings/ruby/vm.h"

/* The state that is common to all frames of one stack. */
struct naming_context {
	struct gc_epochs epochs;
	bool is_gc_running;
	bool is_at_safe_point;
};

/* With the GVL, once. */
void names_start(void);

/* Inside guard_run(), or at a safe point. Returns false if `frame` is neither a method entry nor an
 * instruction sequence (iseq). */
bool names_find(VALUE frame, const struct naming_context *naming, uint32_t *id);
/* Likewise. Whether the frame is an iseq, which means code outside any method. */
bool names_is_iseq(VALUE frame);
/* Prefetches the cache entry that names_find() will read. */
void names_prefetch(VALUE frame);
/* Safe in a handler. Returns a marker frame, such as "(gc)". */
uint64_t names_marker(const char *text);

#endif
