/* Adapts the checks of the host's resource limits to a seccomp filter. */
#ifndef COLLECTOR_LIMITS_FILTER_H
#define COLLECTOR_LIMITS_FILTER_H

#include <linux/filter.h>

/* Call before the host installs this seccomp filter. Watching the host's limits takes a few system
 * calls that sampling does not need, so we stop making those that the filter forbids. */
void limits_before_filter(const struct sock_fprog *filter);

#endif
