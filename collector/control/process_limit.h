/* Ends helper threads when the host is near a limit on processes. They count against RLIMIT_NPROC,
 * which covers all of a user's processes, and against the cgroup's pids.max. So when one profiled
 * process nears a limit, all of them end their helper threads. */
#ifndef COLLECTOR_CONTROL_PROCESS_LIMIT_H
#define COLLECTOR_CONTROL_PROCESS_LIMIT_H

#include <stdbool.h>

/* For helper_retire(). */
#define PROCESS_LIMIT_REASON "its limit on processes and threads (ulimit -u, or pids.max) is near"

/* For each new ring that may have a helper thread. The folder is borrowed. */
void process_limit_watch(const char *folder);
/* Whether any profiled process has recently reached the limit. */
bool process_limit_is_reported(void);
/* Call before starting the helper thread. Whether the limit was reported, or RLIMIT_NPROC is
 * near. */
bool process_limit_is_near(void);

/* Safe anywhere. Whether helper threads could be the reason that the limit was reached. */
bool process_limit_may_be_ours(void);
/* Call when the host has failed to start a process or a thread, with EAGAIN. Asks the helper
 * threads to end, waits a little, and returns whether to retry the call. Keeps errno. */
bool process_limit_make_room(void);

#endif
