#include "tools/lib/run/sibling.h"

#include "shm/base/clock.h"
#include "tools/lib/print.h"
#include "tools/lib/run/signals.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void sibling_start(struct sibling *sibling)
{
	char **argv = sibling->command.argv;
	pid_t pid = fork();

	if (pid == 0) {
		setsid(); /* so that signals for the terminal or the job don't reach it */
		signals_reset();
		execve(argv[0], argv, sibling->environment);
		print_message("can't run %s: %s", argv[0], strerror(errno));
		_exit(SESSION_EXIT_FATAL);
	}
	if (pid < 0)
		print_message("can't start the exporter: %s; there will be no profile",
			      strerror(errno));
	sibling->pid = pid < 0 ? 0 : pid;
	sibling->failed = pid < 0;
	sibling->started_ns = clock_ns(CLOCK_MONOTONIC);
}

void sibling_poll(struct sibling *sibling, bool restart)
{
	char how[96];
	int status;

	if (!sibling->pid || waitpid(sibling->pid, &status, WNOHANG) <= 0)
		return;
	sibling->pid = 0;
	if (status == 0 && (!restart || access(sibling->folder, F_OK) < 0))
		return;

	if (WIFSIGNALED(status))
		snprintf(how, sizeof how, "died (%s)", strsignal(WTERMSIG(status)));
	else
		snprintf(how, sizeof how, "ended with status %d", WEXITSTATUS(status));
	if (!restart || !restart_is_allowed(&sibling->restarts, status, sibling->started_ns,
					    clock_ns(CLOCK_MONOTONIC))) {
		print_message(
			"the exporter %s and can't go on; the profile is missing or incomplete",
			how);
		sibling->failed = true;
		return;
	}
	print_message("the exporter %s; starting it again", how);
	sibling_start(sibling);
}
