/*
 * The helper thread: the one thread that the collector may have in the host. It serves the host's
 * socket and runs periodic jobs. None of the host's signal handlers runs on it. Call these
 * functions from ordinary threads only, unless noted.
 */
#ifndef COLLECTOR_CONTROL_HELPER_H
#define COLLECTOR_CONTROL_HELPER_H

#include "collector/control/helper_job.h"

#include <linux/filter.h>
#include <stdbool.h>

#define HELPER_MAX_JOBS 16

/* Before the first start. Enters the dynamic loader. */
void helper_prepare(void);
/* Call while the thread is not running. The job is borrowed until helper_stop(). */
void helper_add_job(const struct helper_job *job);
/* Failing to start is not an error: the jobs are abandoned, and the user gets a notice. */
void helper_start(void);
/* Call before the host changes its rights. A helper thread that is still starting could not repeat
 * the change. */
void helper_await_start(void);
/* Call instead of helper_start() to abandon the jobs. `reason` is as for helper_retire(). */
void helper_skip_start(const char *reason);
void helper_stop(void);
/* Any thread, including the helper. Ends the thread while profiling continues. `reason` completes
 * the notice "has no helper thread, since", or is NULL for no notice. Returns whether the thread
 * was running. */
bool helper_retire(const char *reason);
/* If the thread has retired itself, waits until the kernel stops counting it, and returns true. */
bool helper_await_end(void);
/* In a forked child, which does not inherit the thread. */
void helper_after_fork(void);

/* Safe anywhere. */
bool helper_is_running(void);
bool helper_is_calling_thread(void);
/* Safe anywhere. Wakes the thread to run this job at once. False when there is no thread. */
bool helper_run_job_now(const struct helper_job *job);
/* Safe in a handler of the host's. Waits until the thread has dequeued its wake signals, or until
 * `end_ns`. Returns true if some were queued and now none is. */
bool helper_await_signals(uint64_t end_ns);
/* Runs function(argument) on the helper thread and waits for it. Skips the call if the thread stays
 * busy for too long. */
void helper_call(void (*function)(void *argument), void *argument);

/*
 * Stops the helper thread, makes a call for the host, and starts a new helper thread from the
 * calling thread. The new one inherits what the call has changed: namespaces, a seccomp filter,
 * Landlock's rules. Returns the call's result, and keeps the errno that it set.
 */
long helper_restart_around(long (*call)(void *argument), void *argument);

/* Finds out which system calls are safe under the seccomp filters in place. */
void helper_probe_calls(void);
/* Any thread. Whether the results of helper_probe_calls() are still valid. */
bool helper_probes_are_valid(void);
/* The host may be about to install a filter that we will not see. */
void helper_expect_filter(void);
/* Whether the host has installed a filter, or may have, since the process began. */
bool helper_has_seen_filter(void);
/* The host is about to install this filter. `binds_helper` is true if the filter will apply to the
 * helper thread too. */
void helper_before_filter(const struct sock_fprog *filter, bool binds_helper);

#endif
