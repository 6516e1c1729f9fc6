/* The heap sampler's part in starting, stopping and forking. */
#ifndef COLLECTOR_CONTROL_HEAP_H
#define COLLECTOR_CONTROL_HEAP_H

#include "collector/sampling/recording.h"

/* Ordinary thread, before the ring is made. Adds the sampler to the plan, if it is wanted. */
int heap_plan(const struct settings *settings, struct recording_plan *plan);

/* Under the lock, with the recording open. They do nothing for a ring without a live table. */
void heap_begin(void);
void heap_set_paused(bool paused);
/* Frees are still followed, for the sake of the next ring. */
void heap_end(void);
/* Under the lock, in a forked child, before it has a ring. */
void heap_after_fork(void);

/* Ordinary thread. These warn when malloc passes the hooks by: the first after a start, the second
 * before the end, if there were no hooks and no custom allocator spoke either. */
void heap_check_hooks(void);
void heap_warn_if_empty(void);

#endif
