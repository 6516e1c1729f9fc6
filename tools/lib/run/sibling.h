/* The exporter of one run: a child that is started again when it dies. */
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
/* Reaps it if it has ended, and says so if it failed. Starts another if that is of use and
 * `restart` is set. */
void sibling_tend(struct sibling *sibling, bool restart);

#endif
