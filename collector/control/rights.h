/*
 * Keeps the helper thread from having more rights than the host. The kernel keeps user ids,
 * capabilities, seccomp filters and namespaces per thread, and a host that drops rights changes
 * only the threads that it knows.
 *
 * The helper thread follows the host's first thread. It must also keep every right that the first
 * thread keeps: libc repeats setuid and similar calls on every thread, and aborts if the results
 * differ. If the helper thread can't follow a change, it ends.
 */
#ifndef COLLECTOR_CONTROL_RIGHTS_H
#define COLLECTOR_CONTROL_RIGHTS_H

#include "collector/control/helper_job.h"

#include <stdbool.h>

/* Detects the changes that bypass our interposers. */
extern const struct helper_job rights_job;

/* Whether the helper thread follows the calling thread's rights. */
bool rights_follow_caller(void);
/* The host may have just lost capabilities. Returns when the helper thread has lost them too. */
void rights_follow_capabilities(void);
/* The host has changed its user or groups by a raw system call, which libc does not repeat on other
 * threads. Repeats it on the helper thread. */
void rights_repeat_call(long number, long a, long b, long c);
/* Makes a call for the host that changes what new threads inherit, and restarts the helper thread
 * so that it inherits the change. Returns the call's result. */
long rights_call_and_inherit(long (*call)(void *argument), void *argument);
/* Stops following permanently. Call before a seccomp filter that forbids our calls. */
void rights_end(void);

#endif
