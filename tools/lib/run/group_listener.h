/*
 * Tells a signal that was sent to our process group from one sent to us alone.
 *
 * The command shares our group, as job control needs. So it has already received a signal for the
 * group, and we must forward only the others; but nothing in a signal shows how it was addressed.
 * The listener is an idle child in the same group, which we ask whether it got the signal too.
 */
#ifndef TOOLS_LIB_RUN_GROUP_LISTENER_H
#define TOOLS_LIB_RUN_GROUP_LISTENER_H

#include <signal.h>
#include <stdbool.h>

struct group_listener {
	pid_t pid; /* 0 when there is none; group_listener_received is then false */
	int socket;
};

/* Call with signals blocked. `arguments` is the program's argv, which the listener blanks in its
 * own copy, so that a signal sent to `ringprof` by name doesn't reach it. */
void group_listener_start(struct group_listener *listener, char **arguments);
bool group_listener_received(struct group_listener *listener, const siginfo_t *received);
/* Ends it and reaps it. */
void group_listener_stop(struct group_listener *listener);

#endif
