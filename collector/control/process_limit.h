/* Helper threads count against the host's limits on processes: RLIMIT_NPROC, which is for a whole
 * user, and its cgroup's pids.max. So near those they give way, in every profiled process. */
#ifndef COLLECTOR_CONTROL_PROCESS_LIMIT_H
#define COLLECTOR_CONTROL_PROCESS_LIMIT_H

#include <stdbool.h>

/* For helper_retire(). */
#define PROCESS_LIMIT_REASON "its limit on processes and threads (ulimit -u, or pids.max) is near"

/* For each new ring that may have a helper thread. The folder is borrowed. */
void process_limit_watch(const char *folder);
/* Whether a process has lately met the limit. */
bool process_limit_is_reported(void);
/* Before starting the helper thread. The same, or whether RLIMIT_NPROC is near. */
bool process_limit_is_near(void);

/* Whether there can be helper threads to give way. Safe anywhere. */
bool process_limit_may_be_ours(void);
/* The host has failed to start a process or a thread, with EAGAIN. Has helper threads end, waits a
 * little, and returns whether the call is worth making again. Keeps errno. */
bool process_limit_make_room(void);

#endif
