/* Keeps our memory out of the host's mlockall. */
#ifndef COLLECTOR_LIMITS_MEMORY_LOCK_H
#define COLLECTOR_LIMITS_MEMORY_LOCK_H

#include <linux/filter.h>

/* Before the host installs this seccomp filter. */
void memory_lock_before_filter(const struct sock_fprog *filter);

#endif
