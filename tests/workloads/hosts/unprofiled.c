/* Commands that run partly without the collector, or seem to. Also built as a static program. */
#include "tests/workloads/hosts/scenario.h"

#include <dlfcn.h>
#include <ringprof.h>
#include <signal.h>

SPINNER(work)

/* works MILLISECONDS [COMMAND...]: works that long, then execs the command. */
static void works(char **arguments)
{
	work(strtoull(arguments[0], NULL, 10));
	if (arguments[1])
		CHECK(execv(arguments[1], arguments + 1) == 0);
}

/* works_until FILE MILLISECONDS [COMMAND...]: works that long, waits for the file to exist, then
 * execs the command. */
static void works_until(char **arguments)
{
	work(strtoull(arguments[1], NULL, 10));
	while (access(arguments[0], F_OK) < 0)
		usleep(10000);
	if (arguments[2])
		CHECK(execv(arguments[2], arguments + 2) == 0);
}

#ifndef IS_STATIC
#define CALL(name) ((__typeof__(name) *)dlsym(RTLD_DEFAULT, #name))

/* leaves_out pause|killed: works with the profiler paused, then resumes or kills itself. */
static void leaves_out(char **arguments)
{
	work(100);
	CHECK(CALL(ringprof_pause)() == 0);
	work(300);
	if (strcmp(arguments[0], "killed") == 0)
		raise(SIGKILL);
	CHECK(CALL(ringprof_resume)() == 0);
}

/* ends_slowly MILLISECONDS, under `unshare --pid`: a child works that long as the namespace's first
 * process. The kernel then holds it in its exit, without memory but not yet a zombie, until we reap
 * the namespace's other process. */
static void ends_slowly(char **arguments)
{
	pid_t first = fork();

	CHECK(first >= 0);
	if (first == 0) {
		work(strtoull(arguments[0], NULL, 10));
		exit(0);
	}

	pid_t other = fork();
	CHECK(other >= 0);
	if (other == 0)
		for (;;)
			pause();
	CHECK(waitid(P_PID, (id_t)other, &(siginfo_t){0}, WEXITED | WNOWAIT) == 0);
	usleep(300000);
	CHECK(waitpid(other, NULL, 0) == other && waitpid(first, NULL, 0) == first);
}

SCENARIO_MAIN(SCENARIO(works), SCENARIO(works_until), SCENARIO(leaves_out), SCENARIO(ends_slowly))
#else
SCENARIO_MAIN(SCENARIO(works), SCENARIO(works_until))
#endif
