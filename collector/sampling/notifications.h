/* libc starts the threads for SIGEV_THREAD itself, past our pthread_create. Their function is
 * exchanged for one that registers the thread first. */
#ifndef COLLECTOR_SAMPLING_NOTIFICATIONS_H
#define COLLECTOR_SAMPLING_NOTIFICATIONS_H

#include <signal.h>

/* Ordinary thread. Returns `event`, which may be NULL, or `copy`, to be given to libc instead. */
struct sigevent *notifications_redirect(struct sigevent *event, struct sigevent *copy);

#endif
