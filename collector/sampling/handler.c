#include "collector/sampling/handler.h"
#include "collector/base/kernel.h"
#include "collector/base/libc.h"
#include "collector/sampling/sample.h"
#include "collector/sampling/timer.h"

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

static uint64_t first_signals(const sigset_t *set)
{
	return *(const unsigned long *)set;
}

static __attribute__((noinline)) void pass_to_host(int number, siginfo_t *info, ucontext_t *context)
{
	const struct sigaction *action = host_action();
	void (*function)(int, siginfo_t *, void *) = action->sa_sigaction;
	unsigned flags = action->sa_flags;

	if (action->sa_handler == SIG_IGN)
		return;
	if (action->sa_handler == SIG_DFL) {
		/* It is blocked for now, and ends the process as we return. */
		const uint64_t kernel_default_action[4] = {0};
		raw_syscall(SYS_rt_sigaction, number, kernel_default_action, 0, sizeof(uint64_t));
		raw_syscall(SYS_tgkill, kernel_pid(), kernel_tid(), number);
		return;
	}
	if (flags & SA_RESETHAND)
		atomic_store(&host_action_is_spent, true);
	kernel_change_mask(SIG_SETMASK, first_signals(&context->uc_sigmask) |
						first_signals(&action->sa_mask) |
						(flags & SA_NODEFER ? 0 : SIGNAL_BIT(number)));
	/* The kernel too passes all three arguments to either kind of handler. */
	function(number, info, context);
}

static void take_tick(void *argument)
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
static void on_signal(int number, siginfo_t *info, void *context)
{
	struct tick tick = {timer_thread_of(info), info, context};
	struct thread *thread = tick.thread;

	if (!thread) {
		pass_to_host(number, info, context);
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
