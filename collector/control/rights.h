/*
 * Keeps the helper thread's rights within the host's. The kernel keeps users, capabilities, seccomp
 * filters and namespaces for each thread, and a host that gives some up thinks only of its own.
 *
 * The thread follows the host's first one. It also has to keep what that keeps: libc repeats setuid
 * and its kin on every thread, and aborts if their results differ. Where it can't follow, it ends.
 */
#ifndef COLLECTOR_CONTROL_RIGHTS_H
#define COLLECTOR_CONTROL_RIGHTS_H

#include "collector/control/helper_job.h"

#include <stdbool.h>

/* Catches the changes that pass our interposers by. */
extern const struct helper_job rights_job;

/* Whether the helper thread takes its rights from the calling one. */
bool rights_follow_caller(void);
/* The host may have just lost capabilities. Returns when the helper thread has lost them too. */
void rights_follow_capabilities(void);
/* The host has changed its user or groups by a system call, which libc repeats on no other thread.
 */
void rights_repeat_call(long number, long a, long b, long c);
/* Makes a call of the host's that changes what a thread inherits, such that the helper thread has
 * the outcome too. Returns what the call returned. */
long rights_call_and_inherit(long (*call)(void *argument), void *argument);
/* For good, before a seccomp filter that forbids our calls. */
void rights_end(void);

#endif
