/* When the helper thread gathers memory figures, and has jemalloc dump its profile. */
#ifndef COLLECTOR_MEMORY_WATCH_H
#define COLLECTOR_MEMORY_WATCH_H

#include "collector/sampling/recording.h"
#include "shm/settings/settings.h"

#include <linux/filter.h>

/* Whether these settings can't be served without the helper thread. */
bool memory_watch_needs_helper(const struct settings *settings);
/* Ordinary thread, before the ring is made. Sets the last error when jemalloc can't serve, unless
 * the program is only now starting: it may be a wrapper, or register its jemalloc later. */
int memory_watch_plan(const struct settings *settings, bool has_helper,
		      struct recording_plan *plan);
/* After that. Whether the allocator has figures to give all the time, which only the helper thread
 * can ask for. glibc's are too slow for that, and an exporter that sees the host reads the rest. */
bool memory_watch_is_worth_a_thread(void);
/* Ordinary thread. For each new ring, before its helper thread starts. */
void memory_watch_begin(void);
/* Ordinary thread, after the helper thread has ended. */
void memory_watch_end(void);
/* In a forked child's handler. `is_followed` says whether the child has a ring. */
void memory_watch_after_fork(bool is_followed);
void memory_watch_set_paused(bool paused);

/* The helper thread, as a duty: see collector/control/helper_job.h. */
void memory_watch_helper_begin(unsigned filter_count);
void memory_watch_helper_end(void);
/* Any thread. Leaves the figures to the exporter. */
void memory_watch_helper_abandon(void);
/* The helper thread. Does what is due, and returns how long until more is. */
uint64_t memory_watch_helper_run(void);
/* The helper thread, on a request. Gathers now, unless it has only just done so. */
int memory_watch_refresh(void);
/* Any other thread, even in a handler, but not under the lock. Where the settings ask for a last
 * word, has the helper thread gather now, and waits for that with a deadline. `wake_helper` has
 * that thread call memory_watch_helper_run, and is false when it can't. */
void memory_watch_flush(bool (*wake_helper)(void));

/* Any thread. The host is about to install this seccomp filter. Waits for a task that the filter
 * would kill. */
void memory_watch_before_filter(const struct sock_fprog *filter);

#endif
