#ifndef COLLECTOR_LIMITS_FILTER_H
#define COLLECTOR_LIMITS_FILTER_H

#include <linux/filter.h>

/* Before the host installs this seccomp filter. Watching its limits takes a few system calls that
 * sampling can do without, so we give up those that the filter forbids. */
void limits_before_filter(const struct sock_fprog *filter);

#endif
