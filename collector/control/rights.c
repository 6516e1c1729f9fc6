#include "collector/control/rights.h"
#include "collector/base/kernel.h"
#include "collector/base/libc_kind.h"
#include "collector/base/lock.h"
#include "collector/base/process.h"
#include "collector/control/helper.h"
#include "collector/control/task_rights.h"
#include "collector/sampling/reserved_signal.h"
#include "collector/sampling/self.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdatomic.h>
#include <sys/prctl.h>

#define USUAL_PAUSE_NS NS_PER_SECOND
/* In setuid, libc changes the calling thread last, and we are not notified when it has. So check
 * again after this short pause, and then back off. */
#define FIRST_PAUSE_NS 20000
/* A difference in rights may be a change in progress. After this long, it is taken as final. */
#define GRACE_NS (100 * NS_PER_MS)
/* Comparing all rights reads a dozen files in /proc. Programs mostly drop rights as they start, so
 * the pause between comparisons is the helper thread's age divided by this. */
#define AGE_PER_COMPARISON_PAUSE 2
#define LONGEST_COMPARISON_PAUSE_NS (10 * NS_PER_SECOND)

static void (*libcs_handler)(int, siginfo_t *, void *);
static _Atomic bool has_capabilities;
static _Atomic uint64_t pause_ns;
static uint64_t differs_since_ns;
static uint64_t began_ns;
static uint64_t next_comparison_ns;

/* The thread whose rights we copy. It is the first thread, unless that has ended: the kernel still
 * lists it then, with its old rights. */
static uint32_t leader_tid(void)
{
	return self_first_thread_has_ended() ? task_rights_other_thread() : kernel_pid();
}

bool rights_follow_caller(void)
{
	return kernel_tid() == kernel_pid() || self_first_thread_has_ended();
}

/* Sets our capabilities to the leader's. Returns whether they match afterwards. Capabilities are
 * dropped only if `may_lose_some` is NULL or returns true. */
static bool match_capabilities(bool (*may_lose_some)(void))
{
	struct capabilities own, leaders;

	if (!task_rights_read_capabilities(0, &own) ||
	    !task_rights_read_capabilities(leader_tid(), &leaders))
		return false;

	struct capabilities wanted = {leaders.effective & own.permitted,
				      leaders.permitted & own.permitted};
	if (wanted.effective == own.effective && wanted.permitted == own.permitted)
		return true;

	struct capabilities taken =
		!may_lose_some || may_lose_some()
			? wanted
			: (struct capabilities){own.effective | wanted.effective, own.permitted};
	if ((taken.effective != own.effective || taken.permitted != own.permitted) &&
	    !task_rights_set_capabilities(taken))
		return false;
	atomic_store(&has_capabilities, taken.permitted != 0);
	return taken.effective == wanted.effective && taken.permitted == wanted.permitted;
}

/* If the host has several threads, the leader may have done a setuid that has not reached us yet.
 * If we dropped its lost capabilities first, our own setuid would fail. This matters only for root,
 * since no other change of user loses capabilities. */
static bool may_lose_capabilities_now(void)
{
	return !task_rights_is_root() || task_rights_host_has_one_thread();
}

static void on_setxid_signal(int number, siginfo_t *info, void *context)
{
	bool follows = helper_is_calling_thread() && atomic_load(&has_capabilities);

	if (follows)
		match_capabilities(may_lose_capabilities_now);
	libcs_handler(number, info, context);
	if (follows) {
		atomic_store(&pause_ns, FIRST_PAUSE_NS);
		helper_run_job_now(&rights_job);
	}
}

/* The sampling handler may be wrapping the same libc handler. Ours then goes between the two: if
 * each took the other for libc's, they would call each other for ever. */
static void swap_libcs_action(const struct kernel_action *action, struct kernel_action *earlier)
{
	if (!reserved_signal_swap_action(LIBC_SETXID_SIGNAL, action, earlier))
		raw_syscall(SYS_rt_sigaction, LIBC_SETXID_SIGNAL, action, earlier,
			    sizeof action->mask);
}

static int wrap_under_lock(void *argument)
{
	bool wraps = *(bool *)argument;
	struct kernel_action action = {0};

	swap_libcs_action(NULL, &action);
	if (!kernel_is_function(action.handler) || (action.handler == on_setxid_signal) == wraps)
		return 0;
	if (wraps)
		libcs_handler = action.handler;
	action.handler = wraps ? on_setxid_signal : libcs_handler;
	swap_libcs_action(&action, NULL);
	return 0;
}

/* musl installs its handler only during each call, so on musl we rely on the interposers alone. */
static void wrap_libcs_handler(bool wraps)
{
	if (!LIBC_IS_MUSL)
		lock_run(wrap_under_lock, &wraps);
}

void rights_end(void)
{
	if (libcs_handler)
		wrap_libcs_handler(false);
}

/* This thread never calls exec, so it drops the capability sets that matter only there. */
static void give_up_rights_to_exec(struct capabilities own)
{
	for (unsigned long capability = 0;
	     capability < 64 && raw_syscall(SYS_prctl, PR_CAPBSET_DROP, capability) == 0;
	     capability++)
		;
	task_rights_set_capabilities(own);
}

static void begin_following(unsigned filter_count)
{
	static const long calls[] = {SYS_capget, SYS_capset, SYS_getresuid};
	static unsigned filters_probed = ~0U;
	static bool may_follow;
	struct capabilities own = {0};
	bool is_privileged = task_rights_may_have_capabilities();

	/* If the probes are stale, a filter was installed since. We have read that one, and it may
	 * kill for the fork that a probe needs. */
	if (is_privileged && filters_probed != filter_count) {
		may_follow = !helper_probes_are_valid() ||
			     kernel_tolerates(calls, sizeof calls / sizeof *calls);
		filters_probed = filter_count;
	}
	raw_syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1);
	atomic_store(&has_capabilities, is_privileged && may_follow &&
						task_rights_read_capabilities(0, &own) &&
						own.permitted);
	atomic_store(&pause_ns, USUAL_PAUSE_NS);
	differs_since_ns = 0;
	began_ns = kernel_clock_ns(CLOCK_MONOTONIC);
	next_comparison_ns = began_ns + GRACE_NS;
	if (!atomic_load(&has_capabilities))
		return;
	give_up_rights_to_exec(own);
	/* We can't see whether the host has asked to keep its capabilities through a change of
	 * user. So we keep ours, and drop them once we see that the host has lost its own. */
	raw_syscall(SYS_prctl, PR_SET_KEEPCAPS, 1);
	wrap_libcs_handler(true);
}

static uint64_t check_rights(void)
{
	uint64_t now_ns = kernel_clock_ns(CLOCK_MONOTONIC);
	uint64_t next_ns = atomic_load(&pause_ns);
	bool is_within =
		!atomic_load(&has_capabilities) || match_capabilities(may_lose_capabilities_now);

	atomic_store(&pause_ns, 2 * next_ns < USUAL_PAUSE_NS ? 2 * next_ns : USUAL_PAUSE_NS);
	if (is_within && (differs_since_ns || now_ns >= next_comparison_ns)) {
		uint64_t rest_ns = (now_ns - began_ns) / AGE_PER_COMPARISON_PAUSE;

		is_within = task_rights_match_a_host_thread();
		next_comparison_ns = now_ns + (rest_ns < LONGEST_COMPARISON_PAUSE_NS
						       ? rest_ns
						       : LONGEST_COMPARISON_PAUSE_NS);
	}
	if (is_within) {
		differs_since_ns = 0;
		return next_ns < USUAL_PAUSE_NS ? next_ns : helper_job_until_next_second();
	}
	if (!differs_since_ns)
		differs_since_ns = now_ns;
	else if (now_ns - differs_since_ns >= GRACE_NS)
		helper_retire("it has given up rights in a way that the thread can't follow");
	return next_ns < GRACE_NS ? next_ns : GRACE_NS;
}

const struct helper_job rights_job = {.begin = begin_following, .run = check_rights};

static void follow_now(void *unused)
{
	(void)unused;
	if (atomic_load(&has_capabilities) && !match_capabilities(NULL))
		helper_run_job_now(&rights_job);
}

void rights_follow_capabilities(void)
{
	int saved_errno = errno;

	if (atomic_load(&has_capabilities))
		helper_call(follow_now, NULL);
	errno = saved_errno;
}

static void repeat_now(void *argument)
{
	const long *words = argument;

	if (raw_syscall(words[0], words[1], words[2], words[3]) < 0)
		helper_run_job_now(&rights_job);
	follow_now(NULL);
}

void rights_repeat_call(long number, long a, long b, long c)
{
	int saved_errno = errno;

	if (helper_is_running() && rights_follow_caller())
		helper_call(repeat_now, (long[]){number, a, b, c});
	errno = saved_errno;
}

long rights_call_and_inherit(long (*call)(void *argument), void *argument)
{
	/* If we don't follow this thread, the first thread keeps its rights, and so may the helper
	 * thread. */
	return process_is_ours() && rights_follow_caller() ? helper_restart_around(call, argument)
							   : call(argument);
}
