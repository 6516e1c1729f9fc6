/*
 * The command shares our process group, as job control needs. So a signal sent to the group has
 * reached it already, and one sent to us alone has not; nothing in the signal tells which. The
 * listener is an idle member of the group that we can ask whether it got the signal too.
 */
#ifndef TOOLS_LIB_RUN_GROUP_LISTENER_H
#define TOOLS_LIB_RUN_GROUP_LISTENER_H

#include <signal.h>
#include <stdbool.h>

struct group_listener {
	pid_t pid; /* 0 when there is none; then it has seen nothing */
	int socket;
};

/* Call with signals blocked. `arguments` is the program's argv, which the listener blanks in its
 * own copy, so that a signal sent by our name misses it. */
void group_listener_start(struct group_listener *listener, char **arguments);
bool group_listener_received(struct group_listener *listener, const siginfo_t *received);
/* Ends it and reaps it. */
void group_listener_stop(struct group_listener *listener);

#endif
