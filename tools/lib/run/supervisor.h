/* Starts the command and its exporter, and waits until both have ended. */
#ifndef TOOLS_LIB_RUN_SUPERVISOR_H
#define TOOLS_LIB_RUN_SUPERVISOR_H

#include "shm/settings/settings.h"

#include <limits.h>
#include <signal.h>

struct run_plan {
	const struct settings *settings;
	char **argv; /* the command's, at the end of our own */
	char program[PATH_MAX];
	char exporter[PATH_MAX];
	char folder[PATH_MAX];
	char **command_environment;
	char **exporter_environment;
};

/* Fills in `ending` as waitid does. Returns -errno if the command could not be started; the session
 * and our signals are then unchanged. */
int supervise(const struct run_plan *plan, siginfo_t *ending);

#endif
