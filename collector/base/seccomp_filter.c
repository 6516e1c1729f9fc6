#include "collector/base/seccomp_filter.h"
#include "collector/base/libc_kind.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#ifndef SYS_clone3
#define SYS_clone3 435
#endif

#if defined(__x86_64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

static const short vital_calls[] = {
	SYS_rt_sigreturn, SYS_rt_sigprocmask, SYS_rt_sigaction, SYS_sigaltstack,
	SYS_futex,        SYS_getpid,         SYS_gettid,       SYS_timer_delete,
};

/* The calls that may fail, but must not kill: those of sampling, thread starts, fork, exit and the
 * helper thread. */
static const short other_calls[] = {
	SYS_timer_create, SYS_timer_settime, SYS_clock_gettime, SYS_clock_nanosleep,
	SYS_tgkill,       SYS_prctl,         SYS_getrandom,     SYS_prlimit64,
	SYS_mmap,         SYS_munmap,        SYS_mprotect,      SYS_madvise,
	SYS_getcwd,       SYS_newfstatat,    SYS_openat,        SYS_close,
	SYS_fchmod,       SYS_flock,         SYS_ftruncate,     SYS_fallocate,
	SYS_renameat,     SYS_unlinkat,      SYS_mknodat,       SYS_fstatfs,
	SYS_fchownat,     SYS_getdents64,    SYS_readlinkat,    SYS_faccessat,
	SYS_geteuid,      SYS_mremap,
};

/* The further calls that the helper thread needs to follow the host's rights, and that libc needs
 * to start it. */
static const short helper_calls[] = {SYS_read, SYS_capget, SYS_capset, SYS_getresuid};
static const short start_calls[] = {SYS_clone, SYS_clone3, SYS_set_robust_list, SYS_brk};

/* Filters often tell these calls' uses apart by their first argument. */
static uint32_t first_argument_of(long call)
{
	const uint32_t thread_flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM |
				      CLONE_SIGHAND | CLONE_THREAD | CLONE_SETTLS |
				      CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID |
				      (LIBC_IS_MUSL ? CLONE_DETACHED : 0);

	return call == SYS_socket ? AF_UNIX : call == SYS_clone ? thread_flags : 0;
}

static bool holds(const struct sock_filter *jump, uint32_t value)
{
	switch (BPF_OP(jump->code)) {
	case BPF_JEQ:
		return value == jump->k;
	case BPF_JGT:
		return value > jump->k;
	case BPF_JGE:
		return value >= jump->k;
	default:
		return value & jump->k;
	}
}

/* Runs the instructions that libseccomp and hand-written filters use, for a call whose further
 * arguments are 0. */
static uint32_t action_for(const struct sock_fprog *filter, long call)
{
	uint32_t value = 0;

	for (size_t at = 0; at < filter->len; at++) {
		const struct sock_filter *step = &filter->filter[at];

		if (step->code == (BPF_LD | BPF_W | BPF_ABS))
			value = step->k == offsetof(struct seccomp_data, nr)     ? (uint32_t)call
				: step->k == offsetof(struct seccomp_data, arch) ? OWN_ARCHITECTURE
				: step->k == offsetof(struct seccomp_data, args)
					? first_argument_of(call)
					: 0;
		else if (step->code == (BPF_ALU | BPF_AND | BPF_K))
			value &= step->k;
		else if (step->code == (BPF_JMP | BPF_JA))
			at += step->k;
		else if (BPF_CLASS(step->code) == BPF_JMP && BPF_SRC(step->code) == BPF_K)
			at += holds(step, value) ? step->jt : step->jf;
		else if (step->code == (BPF_RET | BPF_K))
			return step->k & SECCOMP_RET_ACTION_FULL;
		else
			break;
	}
	return SECCOMP_RET_KILL_PROCESS;
}

bool seccomp_filter_allows(const struct sock_fprog *filter, long call)
{
	uint32_t action = action_for(filter, call);

	return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
}

static bool allows_all(const struct sock_fprog *filter, const short *calls, size_t count,
		       bool may_refuse)
{
	for (size_t i = 0; i < count; i++)
		if (!seccomp_filter_allows(filter, calls[i]) &&
		    !(may_refuse && action_for(filter, calls[i]) == SECCOMP_RET_ERRNO))
			return false;
	return true;
}

#define ALLOWS_ALL(filter, calls) allows_all(filter, calls, sizeof(calls) / sizeof *(calls), false)
#define KILLS_FOR_NONE(filter, calls)                                                              \
	allows_all(filter, calls, sizeof(calls) / sizeof *(calls), true)

bool seccomp_filter_spares_collector(const struct sock_fprog *filter)
{
	return ALLOWS_ALL(filter, vital_calls) && KILLS_FOR_NONE(filter, other_calls);
}

bool seccomp_filter_lets_thread_run(const struct sock_fprog *filter)
{
	return seccomp_filter_allows(filter, SYS_exit) && KILLS_FOR_NONE(filter, helper_calls);
}

bool seccomp_filter_lets_thread_start(const struct sock_fprog *filter)
{
	/* glibc ends the process if a new thread can't register for restartable sequences. */
	return seccomp_filter_lets_thread_run(filter) && KILLS_FOR_NONE(filter, start_calls) &&
	       (LIBC_IS_MUSL || seccomp_filter_allows(filter, SYS_rseq));
}
