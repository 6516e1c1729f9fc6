/*
 * The one thread that the collector may have in the host. It finds the threads that did not pass
 * through our pthread_create, notices a signal handler put in place of ours, serves our socket,
 * and does the duties that it is given. It has every signal blocked. Ordinary threads only.
 */
#ifndef COLLECTOR_CONTROL_HELPER_H
#define COLLECTOR_CONTROL_HELPER_H

#include "collector/control/duty.h"

#include <stdbool.h>

/* While there is no thread. The duty is borrowed, and lasts until the thread stops. */
void helper_add_duty(const struct duty *duty);
/* Without it, such threads' time shows as [unsampled]; so failing to start is no error. */
void helper_start(void);
void helper_stop(void);
/* Any thread, even in a handler. Has the thread run this duty now. False when there is no thread.
 */
bool helper_hasten(const struct duty *duty);
/* Does what can be done for a sidecar without the thread. */
void helper_go_without(void);
/* Any thread, even in a handler. Hands a sidecar the files that the thread has not got to yet. */
void helper_offer_rest(void);
/* Any thread. The host may be about to restrict its own system calls. */
void helper_expect_filter(void);
/* In a forked child. */
void helper_forget(void);

#endif
