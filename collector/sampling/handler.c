#include "collector/sampling/handler.h"
#include "collector/base/kernel.h"
#include "collector/base/libc.h"
#include "collector/sampling/sample.h"
#include "collector/sampling/self.h"
#include "collector/sampling/timer.h"
#include "shm/base/hot_path.h"

#define HOST_ACTION_SLOTS 4

/* Each change takes the next slot, so that a handler reads a whole action without a lock. */
static struct sigaction host_actions[HOST_ACTION_SLOTS];
static _Atomic unsigned host_action_changes;
static _Atomic bool host_action_is_spent; /* SA_RESETHAND */
static _Atomic bool installed;

struct tick {
	struct thread *thread;
	const siginfo_t *info;
	ucontext_t *context;
};

static const struct sigaction *host_action(void)
{
	static const struct sigaction default_action = {.sa_handler = SIG_DFL};

	if (atomic_load(&host_action_is_spent))
		return &default_action;
	return &host_actions[atomic_load(&host_action_changes) % HOST_ACTION_SLOTS];
}

static bool has_handler(const struct sigaction *action)
{
	return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void on_signal(int number, siginfo_t *info, void *context);
static int put_ours_in_place(const struct sigaction *hosts);

static void take_default_action(siginfo_t *info, ucontext_t *context)
{
	const uint64_t kernel_default_action[4] = {0};
	struct thread *thread = self_thread;

	/* The host had it blocked here, to collect it later or elsewhere. So it is again, and
	 * waits. */
	if (thread && thread->was_unblocked_by_us) {
		thread->was_unblocked_by_us = false;
		sigaddset(&context->uc_sigmask, TIMER_SIGNAL);
		if (info->si_code == SI_TKILL)
			raw_syscall(SYS_tgkill, kernel_pid(), kernel_tid(), TIMER_SIGNAL);
		else if (raw_syscall(SYS_rt_sigqueueinfo, kernel_pid(), TIMER_SIGNAL, info) < 0)
			raw_syscall(SYS_kill, kernel_pid(), TIMER_SIGNAL);
		return;
	}
	/* It is blocked for now, and ends the process as we return. */
	raw_syscall(SYS_rt_sigaction, TIMER_SIGNAL, kernel_default_action, 0, sizeof(uint64_t));
	raw_syscall(SYS_tgkill, kernel_pid(), kernel_tid(), TIMER_SIGNAL);
}

struct host_call {
	const struct sigaction *action;
	siginfo_t *info;
	ucontext_t *context;
};

static void call_host(void *argument)
{
	const struct host_call *call = argument;
	void (*function)(int, siginfo_t *, void *) = call->action->sa_sigaction;

	kernel_change_mask(
		SIG_SETMASK,
		kernel_signals_in(&call->context->uc_sigmask) |
			kernel_signals_in(&call->action->sa_mask) |
			(call->action->sa_flags & SA_NODEFER ? 0 : SIGNAL_BIT(TIMER_SIGNAL)));
	/* The kernel too passes all three arguments to either kind of handler. */
	function(TIMER_SIGNAL, call->info, call->context);
}

/* The kernel's frame stays on the alternate stack, so that is off until the kernel restores it. */
static void call_host_off_alternate_stack(void *call)
{
	raw_syscall(SYS_sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, 0);
	call_host(call);
}

static __attribute__((noinline)) void pass_to_host(siginfo_t *info, ucontext_t *context)
{
	struct host_call call = {host_action(), info, context};
	const stack_t *alternate = &context->uc_stack;
	struct sigaction in_place;

	/* A host that can't see past us may save and restore our handler by signal(), which drops
	 * SA_SIGINFO. Then `info` is garbage, and this is most likely a tick. */
	if (libc()->sigaction(TIMER_SIGNAL, NULL, &in_place) == 0 &&
	    in_place.sa_sigaction == on_signal && !(in_place.sa_flags & SA_SIGINFO)) {
		put_ours_in_place(call.action);
		return;
	}
	if (!has_handler(call.action)) {
		if (call.action->sa_handler == SIG_DFL)
			take_default_action(info, context);
		return;
	}
	if (call.action->sa_flags & SA_RESETHAND)
		atomic_store(&host_action_is_spent, true);

	/* A handler that didn't ask for the host's alternate stack may not fit on it. */
	uintptr_t sp = arch_context_stack_pointer(context);
	if (!(call.action->sa_flags & SA_ONSTACK) &&
	    alternate->ss_size < THREAD_SIGNAL_STACK_BYTES &&
	    (uintptr_t)context - (uintptr_t)alternate->ss_sp < alternate->ss_size &&
	    sp - (uintptr_t)alternate->ss_sp >= alternate->ss_size)
		arch_call_on_stack(&call, call_host_off_alternate_stack,
				   (void *)((sp - RED_ZONE_BYTES) & ~15UL));
	else
		call_host(&call);
}

HOT_CODE HOT_FIRST static void take_tick(void *argument)
{
	const struct tick *tick = argument;
	struct thread *thread = tick->thread;

	/* A thread older than the start could not be given its signal stack from outside. The
	 * kernel installs the one in the context as the handler returns. */
	if (!thread->was_offered_signal_stack) {
		thread->was_offered_signal_stack = true;
		if (tick->context->uc_stack.ss_size == 0)
			tick->context->uc_stack = (stack_t){.ss_sp = thread_signal_stack(thread),
							    .ss_size = THREAD_SIGNAL_STACK_BYTES};
	}
	sample_take(thread, tick->context, (uint32_t)tick->info->si_overrun);
}

/* Uses next to nothing of the stack that it is called on, which may be the host's, and nearly full.
 */
HOT_CODE static void on_signal(int number, siginfo_t *info, void *context)
{
	struct tick tick = {timer_thread_of(info), info, context};
	struct thread *thread = tick.thread;

	(void)number;
	if (!thread) {
		pass_to_host(info, context);
		return;
	}
	/* Sequentially consistent. Partner: timer_disarm(). */
	atomic_fetch_add(&thread->handlers_inside, 1);
	if (timer_is_current(thread, info)) {
		char *stack = thread_signal_stack(thread);
		uintptr_t room = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)stack;

		/* A handler of the host that has used up most of our signal stack goes unsampled.
		 */
		if (room >= THREAD_SIGNAL_STACK_BYTES)
			arch_call_on_stack(&tick, take_tick, stack + THREAD_WORK_STACK_BYTES);
		else if (room >= THREAD_WORK_STACK_BYTES)
			take_tick(&tick);
	}
	atomic_fetch_sub_explicit(&thread->handlers_inside, 1, memory_order_release);
}

static int put_ours_in_place(const struct sigaction *hosts)
{
	struct sigaction ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};

	if (!has_handler(hosts) || hosts->sa_flags & SA_RESTART)
		ours.sa_flags |= SA_RESTART;
	/* Every signal, libc's own for cancellation too: nothing may nest here, or jump out. */
	memset(&ours.sa_mask, 0xff, sizeof ours.sa_mask);
	return libc()->sigaction(TIMER_SIGNAL, &ours, NULL) < 0 ? -errno : 0;
}

int handler_swap_host_action(const struct sigaction *action, struct sigaction *earlier)
{
	unsigned changes = atomic_load(&host_action_changes);

	/* A host that learned of our handler by a system call may hand it back. */
	if (action && action->sa_sigaction == on_signal)
		action = NULL;
	if (action)
		host_actions[(changes + 1) % HOST_ACTION_SLOTS] = *action;
	if (earlier)
		*earlier = *host_action();
	if (!action)
		return 0;
	atomic_store(&host_action_changes, changes + 1);
	atomic_store(&host_action_is_spent, false);
	return put_ours_in_place(host_action());
}

int handler_install(void)
{
	struct sigaction current;

	if (libc()->sigaction(TIMER_SIGNAL, NULL, &current) < 0)
		return -errno;
	int result = handler_swap_host_action(&current, NULL);
	if (result == 0)
		atomic_store(&installed, true);
	return result;
}

bool handler_was_installed(void)
{
	return atomic_load(&installed);
}

bool handler_host_uses_signal(void)
{
	return has_handler(host_action());
}

bool handler_was_displaced(void)
{
	struct sigaction current;

	return libc()->sigaction(TIMER_SIGNAL, NULL, &current) == 0 &&
	       current.sa_sigaction != on_signal;
}
