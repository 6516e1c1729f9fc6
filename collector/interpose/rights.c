/* Interposes the calls by which a host drops rights or enters namespaces. The helper thread must
 * lose the same rights, and only a process with one thread may enter some namespaces. */
#include "collector/control/rights.h"
#include "collector/base/libc.h"
#include "collector/control/helper.h"
#include "collector/control/notice.h"
#include "collector/control/sibling.h"

static int follow_if_done(int result)
{
	if (result == 0)
		rights_follow_capabilities();
	return result;
}

static int follow_to_new_user(int result)
{
	if (result == 0)
		notice_after_change_of_user(sibling_folder());
	return follow_if_done(result);
}

static long call_unshare(void *flags)
{
	return libc()->unshare(*(int *)flags);
}

static long call_setns(void *argument)
{
	const int *numbers = argument;

	return libc()->setns(numbers[0], numbers[1]);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

INTERPOSER int setuid(uid_t user)
{
	helper_await_start();
	return follow_to_new_user(libc()->setuid(user));
}

INTERPOSER int setreuid(uid_t real, uid_t effective)
{
	helper_await_start();
	return follow_to_new_user(libc()->setreuid(real, effective));
}

INTERPOSER int setresuid(uid_t real, uid_t effective, uid_t saved)
{
	helper_await_start();
	return follow_to_new_user(libc()->setresuid(real, effective, saved));
}

INTERPOSER int capset(void *header, const void *sets);
int capset(void *header, const void *sets)
{
	helper_await_start();
	return follow_if_done(libc()->capset(header, sets));
}

INTERPOSER int unshare(int flags)
{
	return (int)rights_call_and_inherit(call_unshare, &flags);
}

INTERPOSER int setns(int fd, int kind)
{
	return (int)rights_call_and_inherit(call_setns, (int[]){fd, kind});
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
