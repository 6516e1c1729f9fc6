/* Starts the exporter of one run as a child process, and restarts it when it dies. */
#ifndef TOOLS_LIB_RUN_SIBLING_H
#define TOOLS_LIB_RUN_SIBLING_H

#include "shm/session/restart.h"

struct sibling {
	struct session_command command;
	const char *folder; /* borrowed, as is the environment */
	char **environment;
	pid_t pid;   /* 0 when none is running */
	bool failed; /* it is gone for good, without having ended the session */
	uint64_t started_ns;
	struct restart_history restarts;
};

void sibling_start(struct sibling *sibling);
/* Reaps the exporter if it has ended, and prints a message if it failed. With `restart`, starts
 * another if the session still needs one and restart.h allows it. */
void sibling_poll(struct sibling *sibling, bool restart);

#endif
