/* Installs a seccomp filter that takes `action` for one system call, and allows all others. */
#ifndef TESTS_WORKLOADS_CALL_FILTER_H
#define TESTS_WORKLOADS_CALL_FILTER_H

#include "shm/base/raw_syscall.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum filter_reach {
	FILTER_THIS_THREAD,  /* by prctl() */
	FILTER_ALL_THREADS,  /* by seccomp() */
	FILTER_WITHOUT_LIBC, /* this thread, where no interposer sees it */
};

static inline bool filter_call(unsigned call, unsigned action, enum filter_reach reach)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};

	if (reach == FILTER_WITHOUT_LIBC)
		return raw_syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1) == 0 &&
		       raw_syscall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
		return false;
	if (reach == FILTER_THIS_THREAD)
		return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) ==
	       0;
}

#endif
