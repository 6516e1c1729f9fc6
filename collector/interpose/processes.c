/* Interposes fork and posix_spawn. When they fail at the limit on processes, helper threads end to
 * make room, and the call is retried. vfork can't be wrapped, and system and popen don't report why
 * they failed, so those rely on process_limit_is_near(). */
#include "collector/base/libc.h"
#include "collector/base/versioned.h"
#include "collector/control/process_limit.h"
#include "collector/control/profiler.h"

#include <errno.h>

static bool may_try_again(int error)
{
	return error == EAGAIN && process_limit_may_be_ours() && process_limit_make_room();
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

INTERPOSER pid_t fork(void)
{
	int saved_errno = errno;
	pid_t child;

	while ((child = profiler_fork()) < 0 && may_try_again(errno))
		errno = saved_errno;
	return child;
}

INTERPOSER __typeof__(posix_spawn) VERSIONED(posix_spawn);
int VERSIONED(posix_spawn)(pid_t *child, const char *path,
			   const posix_spawn_file_actions_t *actions,
			   const posix_spawnattr_t *attributes, char *const argv[],
			   char *const environment[])
{
	int error;

	do
		error = libc()->posix_spawn(child, path, actions, attributes, argv, environment);
	while (may_try_again(error));
	return error;
}
EXPORT_VERSION(posix_spawn, current, POSIX_SPAWN_VERSION);

INTERPOSER __typeof__(posix_spawnp) VERSIONED(posix_spawnp);
int VERSIONED(posix_spawnp)(pid_t *child, const char *file,
			    const posix_spawn_file_actions_t *actions,
			    const posix_spawnattr_t *attributes, char *const argv[],
			    char *const environment[])
{
	int error;

	do
		error = libc()->posix_spawnp(child, file, actions, attributes, argv, environment);
	while (may_try_again(error));
	return error;
}
EXPORT_VERSION(posix_spawnp, current, POSIX_SPAWN_VERSION);

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
