/* Its constructor waits for a thread, and so holds the loader's lock while that thread makes its
 * process's first calls of functions that the collector interposes. */
#include "tests/workloads/hosts/scenario.h"

#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>

static void *make_calls(void *unused)
{
	struct stat status;
	sigset_t pending;
	timer_t timer;
	pid_t child;

	CHECK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_NONE},
			   &timer) == 0);
	CHECK(mlockall(MCL_CURRENT | 1 << 20) < 0 && errno == EINVAL);
	CHECK(sigqueue(getpid(), 0, (union sigval){0}) == 0 && sigpending(&pending) == 0);
	CHECK(setuid(getuid()) == 0 && unshare(0) == 0 && umount("/nowhere") < 0);
	CHECK(stat("/proc/self/task", &status) == 0);
	CHECK(posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, environ) == 0);
	CHECK(wait_for(child) == 0);
	child = fork();
	if (child == 0)
		_exit(0);
	report("child", wait_for(child));
	return unused;
}

__attribute__((constructor)) static void wait_for_calls(void)
{
	join_thread(start_thread(make_calls, NULL));
}
