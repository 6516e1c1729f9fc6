/* Interprets a seccomp filter, to find what it would do to our system calls. Safe anywhere. */
#ifndef COLLECTOR_BASE_SECCOMP_FILTER_H
#define COLLECTOR_BASE_SECCOMP_FILTER_H

#include <linux/filter.h>
#include <stdbool.h>

/* Whether the collector can continue under the filter: none of our calls would kill, and no
 * essential one would fail. Also false for a filter with instructions that we can't interpret. */
bool seccomp_filter_spares_collector(const struct sock_fprog *filter);
/* The same for a helper thread that is running, and for starting one. */
bool seccomp_filter_lets_thread_run(const struct sock_fprog *filter);
bool seccomp_filter_lets_thread_start(const struct sock_fprog *filter);
bool seccomp_filter_allows(const struct sock_fprog *filter, long call);

#endif
