/* Starts, pauses and stops the heap sampler. samplers.h says when each function is called. */
#ifndef COLLECTOR_CONTROL_HEAP_H
#define COLLECTOR_CONTROL_HEAP_H

#include "collector/sampling/recording.h"

/* Ordinary thread, before the ring is made. Adds the live table to the plan, if the settings ask
 * for our heap sampler. */
int heap_plan(const struct settings *settings, bool has_helper, struct recording_plan *plan);

/* Under the lock, with the recording open. They do nothing for a ring without a live table. */
void heap_begin(void);
void heap_follow_state(void);
/* Frees are still tracked afterwards, so that the next ring starts with the right live heap. */
void heap_end(void);
/* Under the lock, in a forked child, before it has a ring. */
void heap_after_fork(void);

/* Ordinary thread. libringprof-heap.so has been loaded. */
void heap_note_hooks_loaded(void);
/* Ordinary thread. Warns if the hooks are loaded, but malloc does not reach them. */
void heap_check_hooks(void);
/* Ordinary thread. Warns if there were no hooks, and no custom allocator reported a block. */
void heap_warn_if_empty(void);

#endif
