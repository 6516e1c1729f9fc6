/* Interposes umount. The helper thread keeps files in /proc open, which must not stop the host from
 * unmounting it. */
#include "collector/base/libc.h"
#include "collector/control/helper.h"

#include <errno.h>
#include <sys/mount.h>

struct unmounting {
	const char *target;
	int flags;
};

static long unmount(void *argument)
{
	const struct unmounting *call = argument;

	return libc()->umount2(call->target, call->flags);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

INTERPOSER int umount2(const char *target, int flags)
{
	struct unmounting call = {target, flags};
	int saved_errno = errno;
	long result = unmount(&call);

	if (result == 0 || errno != EBUSY || !helper_is_running())
		return (int)result;
	errno = saved_errno;
	return (int)helper_restart_around(unmount, &call);
}

INTERPOSER int umount(const char *target)
{
	return umount2(target, 0);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
