/* Interposes _exit, to mark the ring as exited. Shells and forked children end that way, which
 * would otherwise look like a kill. */
#include "collector/base/libc.h"
#include "collector/control/profiler.h"

#include <stdlib.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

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

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
