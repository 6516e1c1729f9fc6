/*
 * Keeps our reads of Ruby's objects from racing with its garbage collector. We keep no object
 * alive, so the program's memory is freed and compacted just as it is unprofiled.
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

/* Counters of garbage collections. An address refers to the same object as long as the object's
 * epoch is unchanged. */
struct gc_epochs {
	uint32_t young; /* always even; changes with every collection */
	uint32_t old;   /* always odd; for objects that only a major collection can free or move */
};

/* With the GVL, once. */
void gc_watch_start(void);
void gc_watch_after_fork(void);

/* Safe in a handler. The result is valid until gc_watch_leave(). Call that soon, since a major
 * collection waits for it. */
enum gc_state gc_watch_enter(struct gc_epochs *epochs);
void gc_watch_leave(void);

#endif
