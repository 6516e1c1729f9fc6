/* Schedules two periodic tasks on the helper thread: gathering memory figures, and having jemalloc
 * dump its profile. */
#ifndef COLLECTOR_MEMORY_WATCH_H
#define COLLECTOR_MEMORY_WATCH_H

#include "collector/sampling/recording.h"
#include "shm/settings/settings.h"

#include <linux/filter.h>

/* Whether these settings need the helper thread. */
bool memory_watch_needs_helper(const struct settings *settings);
/* Ordinary thread, before the ring is made. Fails and sets the last error if the settings ask for
 * jemalloc's profiler and it is not available. That is no error while the program is only starting:
 * it may be a wrapper, or register its jemalloc later. */
int memory_watch_plan(const struct settings *settings, bool has_helper,
		      struct recording_plan *plan);
/* Call after memory_watch_plan(). Whether the allocator has statistics that are cheap to read
 * regularly, which only the helper thread can do. glibc's are too slow for that. The kernel's
 * figures need no thread, since an exporter that sees the host can read them. */
bool memory_watch_is_worth_a_thread(void);
/* Ordinary thread. For each new ring, before its helper thread starts. */
void memory_watch_begin(void);
/* Ordinary thread, after the helper thread has ended. */
void memory_watch_end(void);
/* In a forked child's fork handler, once the child has its ring, if it gets one. */
void memory_watch_after_fork(void);
void memory_watch_set_paused(bool paused);

/* Called on the helper thread as it starts and ends. `filter_count` changes when the host may have
 * installed a seccomp filter. */
void memory_watch_helper_begin(unsigned filter_count);
void memory_watch_helper_end(void);
/* Any thread, when profiling goes on without the helper thread. The exporter then gathers the
 * figures. */
void memory_watch_helper_abandon(void);
/* Helper thread. Runs the tasks that are due, and returns the time until the next one is. */
uint64_t memory_watch_helper_run(void);
/* Helper thread. Whether that can be put off, since the figures are of a process in which no thread
 * has run since `still_since_ns`, on CLOCK_MONOTONIC. Pass 0 if one may have. */
bool memory_watch_helper_rests(uint64_t still_since_ns);
/* Helper thread, on a request from outside. Runs the tasks now, unless a request has only just done
 * so. */
void memory_watch_refresh(void);
/* Any other thread, even in a handler, but not under the lock. If the settings ask for a final
 * reading, has the helper thread run its tasks now, and waits for that with a timeout.
 * `wake_helper` makes that thread call memory_watch_helper_run(), or returns false if it can't. */
void memory_watch_flush(bool (*wake_helper)(void));

/* Any thread, before the host installs this seccomp filter. If the filter forbids the tasks' system
 * calls, turns the tasks off and waits for a running one to finish. */
void memory_watch_before_filter(const struct sock_fprog *filter);

#endif
