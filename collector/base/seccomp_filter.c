#include "collector/base/seccomp_filter.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#if defined(__x86_64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

static const short vital_calls[] = {
	SYS_rt_sigreturn, SYS_rt_sigprocmask, SYS_rt_sigaction, SYS_sigaltstack,
	SYS_futex,        SYS_getpid,         SYS_gettid,       SYS_timer_delete,
};

/* Those of sampling, thread starts, fork, exit and the helper thread whose failure we handle. */
static const short other_calls[] = {
	SYS_timer_create, SYS_timer_settime, SYS_clock_gettime, SYS_clock_nanosleep,
	SYS_tgkill,       SYS_prctl,         SYS_getrandom,     SYS_prlimit64,
	SYS_mmap,         SYS_munmap,        SYS_mprotect,      SYS_madvise,
	SYS_getcwd,       SYS_newfstatat,    SYS_openat,        SYS_close,
	SYS_fchmod,       SYS_flock,         SYS_ftruncate,     SYS_fallocate,
	SYS_renameat,     SYS_unlinkat,      SYS_mknodat,       SYS_fstatfs,
	SYS_fchownat,     SYS_getdents64,    SYS_readlinkat,    SYS_faccessat,
};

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

/* Runs the instructions that libseccomp and hand-written filters use, for a call with arguments of
 * 0. */
static uint32_t verdict_on(const struct sock_fprog *filter, long call)
{
	uint32_t value = 0;

	for (size_t at = 0; at < filter->len; at++) {
		const struct sock_filter *step = &filter->filter[at];

		if (step->code == (BPF_LD | BPF_W | BPF_ABS))
			value = step->k == offsetof(struct seccomp_data, nr)     ? (uint32_t)call
				: step->k == offsetof(struct seccomp_data, arch) ? OWN_ARCHITECTURE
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
	uint32_t verdict = verdict_on(filter, call);

	return verdict == SECCOMP_RET_ALLOW || verdict == SECCOMP_RET_LOG;
}

bool seccomp_filter_spares_collector(const struct sock_fprog *filter)
{
	for (size_t i = 0; i < sizeof vital_calls / sizeof *vital_calls; i++)
		if (!seccomp_filter_allows(filter, vital_calls[i]))
			return false;
	for (size_t i = 0; i < sizeof other_calls / sizeof *other_calls; i++)
		if (!seccomp_filter_allows(filter, other_calls[i]) &&
		    verdict_on(filter, other_calls[i]) != SECCOMP_RET_ERRNO)
			return false;
	return true;
}
