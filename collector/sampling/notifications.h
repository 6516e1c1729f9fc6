/* Registers the threads of SIGEV_THREAD timers, which libc starts without calling our
 * pthread_create. The host's function is replaced by one that registers the thread first. */
#ifndef COLLECTOR_SAMPLING_NOTIFICATIONS_H
#define COLLECTOR_SAMPLING_NOTIFICATIONS_H

#include <signal.h>

/* Ordinary thread. Returns the event to pass to libc: either `event`, which may be NULL, or
 * `copy`. */
struct sigevent *notifications_redirect(struct sigevent *event, struct sigevent *copy);

#endif
