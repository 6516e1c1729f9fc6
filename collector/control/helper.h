/*
 * The one thread that the collector may have in the host. It serves our socket, and does the duties
 * that it is given. None of the host's handlers runs on it. Ordinary threads only, unless noted.
 */
#ifndef COLLECTOR_CONTROL_HELPER_H
#define COLLECTOR_CONTROL_HELPER_H

#include "collector/control/helper_job.h"

#include <linux/filter.h>
#include <stdbool.h>

#define HELPER_MAX_JOBS 16

/* Before the first start. Enters the dynamic loader. */
void helper_prepare(void);
/* While there is no thread. The duty is borrowed, and lasts until helper_stop(). */
void helper_add_job(const struct helper_job *job);
/* Failing to start is no error: the duties are abandoned, and the user is told. */
void helper_start(void);
/* Before the host changes its rights: a thread that is slow to start could not follow it yet. */
void helper_await_start(void);
/* Abandons the duties in place of a start. `reason` is as for helper_retire(). */
void helper_skip_start(const char *reason);
void helper_stop(void);
/* Any thread, also the helper itself. Ends the thread while profiling goes on. `reason` completes
 * "has no helper thread, since", and is NULL when nothing is lost. Returns whether there was one.
 */
bool helper_retire(const char *reason);
/* Waits until the kernel no longer counts a thread that has retired by itself. Returns whether
 * there was one. */
bool helper_await_end(void);
/* In a forked child. */
void helper_after_fork(void);

/* Safe anywhere. */
bool helper_is_running(void);
bool helper_is_calling_thread(void);
/* Safe anywhere. Has the thread run this duty now. False when there is no thread. */
bool helper_run_job_now(const struct helper_job *job);
/* Safe in a handler of the host's. Waits until the thread has taken the signals that were sent to
 * wake it, or until `end_ns`. Returns whether that has freed any. */
bool helper_await_signals(uint64_t end_ns);
/* Has the thread run function(argument), and waits for that, unless it is busy for too long. */
void helper_call(void (*function)(void *argument), void *argument);

/*
 * Makes a call of the host's while the thread does not exist. The caller then starts a new one,
 * which so inherits what the call has changed: namespaces, a seccomp filter, Landlock's rules.
 * Returns what the call returned, and keeps the errno that it set.
 */
long helper_restart_around(long (*call)(void *argument), void *argument);

/* Finds out which system calls are safe under the seccomp filters in place. */
void helper_probe_calls(void);
/* Whether that still holds, for any thread. */
bool helper_probes_are_valid(void);
/* The host may be about to install a filter that we will not see. */
void helper_expect_filter(void);
/* Whether the host has installed one, or may have, since it began. */
bool helper_has_seen_filter(void);
/* The host is about to install this one. `binds_helper`: it will hold for the helper thread too. */
void helper_before_filter(const struct sock_fprog *filter, bool binds_helper);

#endif
