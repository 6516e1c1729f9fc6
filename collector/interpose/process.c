/* Two things that a host does to its whole process, and that we must hear of first. */
#include "collector/base/libc.h"
#include "collector/control/profiler.h"
#include "collector/unwind/memory_view.h"
#include "shm/raw_syscall.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/prctl.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

/* Shells and forked workers end this way. It would otherwise look like a kill. */
INTERPOSER void _exit(int status)
{
	profiler_on_sudden_exit(status);
	libc()->_exit(status);
	__builtin_unreachable();
}

INTERPOSER void _Exit(int status)
{
	_exit(status);
}

/* Both of these options lead up to a seccomp filter, which may kill for process_vm_readv.
 * Allocators call prctl while they set themselves up, so this must not look for libc's. */
INTERPOSER int prctl(int option, ...)
{
	unsigned long values[4];
	va_list arguments;

	va_start(arguments, option);
	for (size_t i = 0; i < 4; i++)
		values[i] = va_arg(arguments, unsigned long);
	va_end(arguments);
	if (option == PR_SET_NO_NEW_PRIVS || option == PR_SET_SECCOMP)
		view_avoid_process_vm_readv();

	long result = raw_syscall(SYS_prctl, option, values[0], values[1], values[2], values[3]);
	if (!raw_failed(result))
		return (int)result;
	errno = (int)-result;
	return -1;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
