/* Starts the command and its exporter, and sees both to their end. */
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

/* Returns how the command ended, as from waitid. -errno when it could not be started; the session
 * and our signals are then as before. */
int supervise(const struct run_plan *plan, siginfo_t *ending);

#endif
