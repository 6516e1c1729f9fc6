/* Helper threads count against the host's limits on processes: RLIMIT_NPROC, which is for a whole
 * user, and its cgroup's pids.max. So near those they give way, in every profiled process. */
#ifndef COLLECTOR_CONTROL_CROWDING_H
#define COLLECTOR_CONTROL_CROWDING_H

#include <stdbool.h>

/* For helper_retire(). */
#define CROWDING_REASON "its limit on processes and threads (ulimit -u, or pids.max) is near"

/* For each new ring that may have a helper thread. The folder is borrowed. */
void crowding_watch(const char *folder);
/* Whether a process has lately met the limit. */
bool crowding_is_reported(void);
/* Before starting the helper thread. The same, or whether RLIMIT_NPROC is near. */
bool crowding_is_near(void);

/* Whether there can be helper threads to give way. Safe anywhere. */
bool crowding_may_be_ours(void);
/* The host has failed to start a process or a thread, with EAGAIN. Has helper threads end, waits a
 * little, and returns whether the call is worth making again. Keeps errno. */
bool crowding_give_way(void);

#endif
