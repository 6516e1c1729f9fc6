/*
 * The one thread that the collector may have in the host. It finds the threads that did not pass
 * through our pthread_create, and notices a signal handler put in place of ours. It has every
 * signal blocked. Ordinary threads only.
 */
#ifndef COLLECTOR_CONTROL_HELPER_H
#define COLLECTOR_CONTROL_HELPER_H

/* Without it, such threads' time shows as [unsampled]; so failing to start is no error. */
void helper_start(void);
void helper_stop(void);
/* In a forked child. */
void helper_forget(void);

#endif
