/*
 * A host that installs a seccomp filter lists the calls that it makes, not ours. So we read the
 * filter first, and leave before it takes effect if it would kill for one of them.
 *
 * Allocators call both of these functions while they set themselves up, before libc's can be
 * looked for.
 */
#include "collector/base/libc.h"
#include "collector/base/seccomp_filter.h"
#include "collector/control/helper.h"
#include "collector/control/link.h"
#include "collector/control/profiler.h"
#include "collector/memory/watch.h"
#include "collector/unwind/memory_view.h"
#include "collector/wall/task_files.h"
#include "shm/base/raw_syscall.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

/* Both are variadic in libc. On these machines that passes arguments as a fixed list would. */
INTERPOSER int interposed_prctl(int option, long a, long b, long c, long d) __asm__("prctl");
INTERPOSER long interposed_syscall(long number, long a, long b, long c, long d, long e,
				   long f) __asm__("syscall");

static long with_errno(long result)
{
	if (!raw_failed(result))
		return result;
	errno = (int)-result;
	return -1;
}

/* Libraries try out the call with a NULL filter, to see whether the kernel has it. */
static __attribute__((noinline)) void before_filter(const struct sock_fprog *filter)
{
	if (!filter || !filter->filter)
		return;
	if (!seccomp_filter_allows(filter, SYS_process_vm_readv))
		view_avoid_process_vm_readv();
	link_heed_filter(filter);
	memory_watch_heed_filter(filter);
	task_files_heed_filter(filter);
	helper_expect_filter();
	if (!seccomp_filter_spares_collector(filter))
		profiler_retire();
}

static void before_prctl(int option, long mode, long filter)
{
	/* A filter may follow by an instruction of the host's own, which we would never see. */
	if (option == PR_SET_NO_NEW_PRIVS)
		helper_expect_filter();
	if (option == PR_SET_NO_NEW_PRIVS)
		view_avoid_process_vm_readv();
	else if (option == PR_SET_SECCOMP && mode == SECCOMP_MODE_STRICT)
		profiler_retire();
	else if (option == PR_SET_SECCOMP && mode == SECCOMP_MODE_FILTER)
		before_filter((const struct sock_fprog *)filter);
}

int interposed_prctl(int option, long a, long b, long c, long d)
{
	before_prctl(option, a, b);
	return (int)with_errno(raw_syscall(SYS_prctl, option, a, b, c, d));
}

long interposed_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	const struct libc_functions *next = libc_if_found();

	if (number == SYS_prctl)
		before_prctl((int)a, b, c);
	else if (number == SYS_seccomp && (int)a == SECCOMP_SET_MODE_FILTER)
		before_filter((const struct sock_fprog *)c);
	else if (number == SYS_seccomp && (int)a == SECCOMP_SET_MODE_STRICT && (int)b == 0 && !c)
		profiler_retire();
	if (next)
		return next->syscall(number, a, b, c, d, e, f);
	return with_errno(raw_syscall(number, a, b, c, d, e, f));
}
