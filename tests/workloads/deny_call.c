/* deny_call refuse|kill CALL COMMAND...: runs the command under a seccomp filter on one call. */
#include "tests/workloads/call_filter.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc < 4)
		return 2;
	unsigned action =
		strcmp(argv[1], "kill") == 0 ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM;
	unsigned call =
		strcmp(argv[2], "timer_create") == 0 ? SYS_timer_create : SYS_process_vm_readv;
	if (strcmp(argv[2], "close_range") == 0)
		call = SYS_close_range;
	if (strcmp(argv[2], "rt_sigpending") == 0)
		call = SYS_rt_sigpending;
	if (strcmp(argv[2], "perf_event_open") == 0)
		call = SYS_perf_event_open;
	if (filter_call(call, action, FILTER_THIS_THREAD))
		execvp(argv[3], argv + 3);
	perror("deny_call");
	return 1;
}
