#include "collector/limits/filter.h"
#include "collector/base/seccomp_filter.h"
#include "collector/control/wake_signal.h"
#include "collector/limits/memory_lock.h"
#include "collector/sampling/timer_quota.h"
#include "shm/base/memory_limits.h"
#include "shm/base/unlocked_map.h"

#include <sys/syscall.h>

void limits_before_filter(const struct sock_fprog *filter)
{
	if (!seccomp_filter_allows(filter, SYS_read)) {
		memory_limits_avoid_proc();
		timer_quota_avoid_proc();
		wake_signal_avoid_proc();
	}
	if (!seccomp_filter_allows(filter, SYS_munlock))
		unlocked_map_avoid_munlock();
	memory_lock_before_filter(filter);
}
