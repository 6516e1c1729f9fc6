/*
 * Interposes prctl and syscall, by which a host installs a seccomp filter and makes the calls that
 * libc has no function for. A filter lists the host's calls, not ours. So we read it first, and
 * stop profiling before it takes effect if it would kill for one of ours.
 *
 * Allocators call both functions while they initialize, before we can look up libc's.
 */
#include "collector/base/kernel.h"
#include "collector/base/libc.h"
#include "collector/base/lock.h"
#include "collector/base/process.h"
#include "collector/base/seccomp_filter.h"
#include "collector/control/helper.h"
#include "collector/control/link.h"
#include "collector/control/profiler.h"
#include "collector/control/rights.h"
#include "collector/control/samplers.h"
#include "collector/interpose/signal_actions.h"
#include "collector/interpose/signal_masks.h"
#include "collector/limits/filter.h"
#include "collector/limits/pending_signals.h"
#include "collector/sampling/interrupted_call.h"
#include "collector/sampling/perf_event.h"
#include "collector/sampling/registry.h"
#include "collector/sampling/self.h"
#include "collector/unwind/memory_view.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#ifndef SYS_landlock_restrict_self
#define SYS_landlock_restrict_self 446
#endif

/* Both are variadic in libc. On x86-64 and aarch64, variadic arguments are passed like fixed
 * ones. */
INTERPOSER int interposed_prctl(int option, long a, long b, long c, long d) __asm__("prctl");
INTERPOSER long interposed_syscall(long number, long a, long b, long c, long d, long e,
				   long f) __asm__("syscall");

struct system_call {
	long number;
	long words[6];
};

static long with_errno(long result)
{
	if (!raw_failed(result))
		return result;
	errno = (int)-result;
	return -1;
}

static long make_call(void *argument)
{
	const struct system_call *call = argument;
	const long *words = call->words;

	return with_errno(raw_syscall(call->number, words[0], words[1], words[2], words[3],
				      words[4], words[5]));
}

/* Taking the lock also waits for a thread that is opening an event. */
static int prepare_perf_events(void *filter)
{
	perf_event_before_filter(filter);
	registry_drop_unsafe_events();
	return 0;
}

static long install_filter(struct system_call *call, const struct sock_fprog *filter,
			   bool is_for_all_threads)
{
	/* Libraries try out the call with a NULL filter, to see whether the kernel has it. */
	if (!filter || !filter->filter || process_is_disowned())
		return make_call(call);
	if (!seccomp_filter_allows(filter, SYS_process_vm_readv))
		view_avoid_process_vm_readv();
	interrupted_call_give_up();
	if (process_is_ours())
		lock_run(prepare_perf_events, (void *)filter);
	limits_before_filter(filter);
	link_before_filter(filter);
	samplers_before_filter(filter);
	if (!seccomp_filter_spares_collector(filter)) {
		profiler_retire();
		return make_call(call);
	}
	helper_before_filter(filter, is_for_all_threads || rights_follow_caller());
	return is_for_all_threads ? make_call(call) : rights_call_and_inherit(make_call, call);
}

static long make_prctl(struct system_call *call)
{
	int option = (int)call->words[0];
	long mode = call->words[1];

	if (option == PR_SET_SECCOMP && mode == SECCOMP_MODE_FILTER)
		return install_filter(call, (const struct sock_fprog *)call->words[2], false);
	if (option == PR_SET_SECCOMP && mode == SECCOMP_MODE_STRICT)
		profiler_retire();
	if (option == PR_SET_TSC && mode == PR_TSC_SIGSEGV)
		kernel_avoid_fast_clock();
	/* The host may next install a filter by a raw system call, which we would not see. */
	if (option == PR_SET_NO_NEW_PRIVS) {
		helper_expect_filter();
		if (process_is_ours())
			lock_run(prepare_perf_events, NULL);
		interrupted_call_give_up();
		view_avoid_process_vm_readv();
	}
	return make_call(call);
}

static long make_seccomp(struct system_call *call)
{
	int operation = (int)call->words[0];
	int flags = (int)call->words[1];

	if (operation == SECCOMP_SET_MODE_FILTER)
		return install_filter(call, (const struct sock_fprog *)call->words[2],
				      flags & SECCOMP_FILTER_FLAG_TSYNC);
	if (operation == SECCOMP_SET_MODE_STRICT && flags == 0 && !call->words[2])
		profiler_retire();
	return make_call(call);
}

static long change_capabilities(struct system_call *call)
{
	helper_await_start();
	long result = make_call(call);

	if (result == 0)
		rights_follow_capabilities();
	return result;
}

static long change_ids(struct system_call *call)
{
	long result = make_call(call);

	if (result == 0)
		rights_repeat_call(call->number, call->words[0], call->words[1], call->words[2]);
	return result;
}

static long call_and_inherit(struct system_call *call)
{
	return rights_call_and_inherit(make_call, call);
}

static long swap_signal_action(struct system_call *call)
{
	return with_errno(signal_actions_swap_raw(
		(int)call->words[0], (const struct kernel_action *)call->words[1],
		(struct kernel_action *)call->words[2], (size_t)call->words[3]));
}

static long change_signal_mask(struct system_call *call)
{
	return with_errno(
		signal_masks_change_raw((int)call->words[0], (const uint64_t *)call->words[1],
					(uint64_t *)call->words[2], (size_t)call->words[3]));
}

static long execute(struct system_call *call)
{
	self_before_exec();
	return make_call(call);
}

typedef long call_maker(struct system_call *call);

/* NULL for a call that is no concern of ours. */
static inline call_maker *maker_of(long number)
{
	switch (number) {
	case SYS_prctl:
		return make_prctl;
	case SYS_seccomp:
		return make_seccomp;
	case SYS_rt_sigaction:
		return swap_signal_action;
	case SYS_rt_sigprocmask:
		return change_signal_mask;
	case SYS_execve:
	case SYS_execveat:
		return execute;
	case SYS_capset:
		return change_capabilities;
	case SYS_setuid:
	case SYS_setreuid:
	case SYS_setresuid:
	case SYS_setgid:
	case SYS_setregid:
	case SYS_setresgid:
	case SYS_setgroups:
		return change_ids;
	case SYS_unshare:
	case SYS_setns:
	case SYS_landlock_restrict_self:
		return call_and_inherit;
	default:
		return NULL;
	}
}

/* Not inlined, so that every other system call is a tail call, with no frame of ours on its
 * stack. */
static __attribute__((noinline)) long make_with(long number, long a, long b, long c, long d, long e)
{
	return maker_of(number)(&(struct system_call){number, {a, b, c, d, e}});
}

int interposed_prctl(int option, long a, long b, long c, long d)
{
	return (int)make_with(SYS_prctl, option, a, b, c, d);
}

long interposed_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	if (maker_of(number))
		return make_with(number, a, b, c, d, e);
	if (number == SYS_kill || number == SYS_tkill || number == SYS_rt_sigqueueinfo)
		pending_signals_before_sending((int)b);
	else if (number == SYS_tgkill || number == SYS_rt_tgsigqueueinfo)
		pending_signals_before_sending((int)c);

	const struct libc_functions *next = libc_if_found();
	if (next)
		return next->syscall(number, a, b, c, d, e, f);
	return with_errno(raw_syscall(number, a, b, c, d, e, f));
}
