/*
 * Keeps readers of Ruby's objects and its garbage collector apart. We hold on to no object, so the
 * program's memory is freed and compacted just as it is unprofiled.
 */
#ifndef COLLECTOR_BINDINGS_RUBY_GC_WATCH_H
#define COLLECTOR_BINDINGS_RUBY_GC_WATCH_H

#include <stdbool.h>
#include <stdint.h>

enum gc_state {
	GC_IDLE,
	GC_RUNNING,
	GC_MAY_COMPACT, /* on another thread: no object may be read */
	GC_VM_GONE,     /* nothing of Ruby's may be touched */
};

/* An address means the same object for as long as its era lasts. */
struct gc_epochs {
	uint32_t young; /* even */
	uint32_t old;   /* odd; for objects that only a major collection can free or move */
};

/* With the GVL, once. */
void gc_watch_start(void);
void gc_watch_after_fork(void);

/* Safe in a handler. What enter returns holds until leave, which must follow soon. */
enum gc_state gc_watch_enter(struct gc_epochs *epochs);
void gc_watch_leave(void);

#endif
