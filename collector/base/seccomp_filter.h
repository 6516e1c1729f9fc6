/* What a seccomp filter would do to our system calls, found by reading it. Safe anywhere. */
#ifndef COLLECTOR_BASE_SECCOMP_FILTER_H
#define COLLECTOR_BASE_SECCOMP_FILTER_H

#include <linux/filter.h>
#include <stdbool.h>

/* Whether the collector can go on under it: no call of ours would kill, and none that we can't do
 * without would fail. False too for a filter that this can't follow. */
bool seccomp_filter_spares_collector(const struct sock_fprog *filter);
/* The same for a helper thread that is running, and for starting one. */
bool seccomp_filter_lets_thread_run(const struct sock_fprog *filter);
bool seccomp_filter_lets_thread_start(const struct sock_fprog *filter);
bool seccomp_filter_allows(const struct sock_fprog *filter, long call);

#endif
