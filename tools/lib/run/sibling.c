#include "tools/lib/run/sibling.h"

#include "shm/base/clock.h"
#include "tools/lib/print.h"
#include "tools/lib/run/signals.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_RECENT_DEATHS 5
#define RECENT_NS (60 * NS_PER_SECOND)

void sibling_start(struct sibling *sibling)
{
	char **argv = sibling->command.argv;
	pid_t pid = fork();

	if (pid == 0) {
		setsid(); /* out of reach of the terminal's signals, and of the job's */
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
}

static bool dies_too_often(struct sibling *sibling)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (sibling->recent_deaths == 0 || now_ns - sibling->first_recent_death_ns > RECENT_NS) {
		sibling->recent_deaths = 0;
		sibling->first_recent_death_ns = now_ns;
	}
	return ++sibling->recent_deaths > MAX_RECENT_DEATHS;
}

void sibling_tend(struct sibling *sibling, bool restart)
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
	if (!restart || (WIFEXITED(status) && WEXITSTATUS(status) == SESSION_EXIT_FATAL) ||
	    dies_too_often(sibling)) {
		print_message(
			"the exporter %s and can't go on; the profile is missing or incomplete",
			how);
		sibling->failed = true;
		return;
	}
	print_message("the exporter %s; starting it again", how);
	sibling_start(sibling);
}
