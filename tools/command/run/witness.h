/*
 * The command shares our process group, as job control needs. So a signal sent to the group has
 * reached it already, and one sent to us alone has not; nothing in the signal tells which. The
 * witness is an idle member of the group that we can ask whether it got the signal too.
 */
#ifndef TOOLS_COMMAND_RUN_WITNESS_H
#define TOOLS_COMMAND_RUN_WITNESS_H

#include <signal.h>
#include <stdbool.h>

struct witness {
	pid_t pid; /* 0 when there is none; then it has seen nothing */
	int socket;
};

/* Call with signals blocked. `arguments` is the program's argv, which the witness blanks in its
 * own copy, so that a signal sent by our name misses it. */
void witness_start(struct witness *witness, char **arguments);
bool witness_saw(struct witness *witness, const siginfo_t *received);
/* Ends it and reaps it. */
void witness_stop(struct witness *witness);

#endif
