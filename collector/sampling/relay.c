#include "collector/sampling/relay.h"
#include "collector/base/kernel.h"
#include "collector/base/libc.h"
#include "collector/base/process.h"
#include "collector/sampling/handler_stack.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/timer.h"

/* The host's handler for each relayed signal. The kernel holds the host's mask and flags, with
 * relay() as the handler. */
static struct {
	_Atomic sighandler_t handler;
	_Atomic unsigned changed_flags; /* where the kernel's flags differ from the host's */
	_Atomic bool may_move;          /* to the thread's own stack */
} hosts[NSIG];

static _Atomic bool is_relaying_stacks;

static void relay(int number, siginfo_t *info, void *context);

static bool is_relay(sighandler_t handler)
{
	return (void *)handler == (void *)relay;
}

static bool is_function(sighandler_t handler)
{
	return handler != SIG_DFL && handler != SIG_IGN;
}

struct call {
	sighandler_t handler;
	int number;
	siginfo_t *info;
	void *context;
	uint64_t mask;
};

static void call_handler(const struct call *call)
{
	/* The kernel too passes all three arguments to either kind of handler. */
	((void (*)(int, siginfo_t *, void *))(void *)call->handler)(call->number, call->info,
								    call->context);
}

static void call_on_thread_stack(void *argument)
{
	const struct call *call = argument;

	handler_stack_leave_alternate(call->context);
	kernel_change_mask_for_host(SIG_SETMASK, call->mask);
	call_handler(call);
}

/* Returns true if the signal is dealt with, and false if the host's handler must run. */
static bool handle_bus_error(struct call *call)
{
	const struct kernel_action default_action = {0};
	ucontext_t *context = call->context;
	bool is_fault = call->info->si_code > 0 && call->info->si_code != BUS_MCEERR_AO;

	if (is_fault && recording_replace_lost_memory((uintptr_t)call->info->si_addr))
		return true;
	/* The signal interrupted a critical section of the collector, where the host's handler must
	 * not run. Make it pending again. */
	if (!is_fault && kernel_is_critical_mask(kernel_signals_in(&context->uc_sigmask))) {
		kernel_change_mask(SIG_BLOCK, SIGNAL_BIT(SIGBUS));
		sigaddset(&context->uc_sigmask, SIGBUS);
		kernel_send_again(SIGBUS, call->info);
		return true;
	}
	if (is_function(call->handler)) {
		if (atomic_load(&hosts[SIGBUS].changed_flags) & SA_RESETHAND)
			atomic_store(&hosts[SIGBUS].handler, SIG_DFL);
		return false;
	}
	/* Take the default action. After a fault, the instruction faults again, with the original
	 * details. */
	raw_syscall(SYS_rt_sigaction, SIGBUS, &default_action, 0, sizeof(uint64_t));
	if (!is_fault)
		raw_syscall(SYS_tgkill, kernel_pid(), kernel_tid(), SIGBUS);
	return true;
}

static void relay(int number, siginfo_t *info, void *context)
{
	struct call call = {atomic_load(&hosts[number].handler), number, info, context, 0};

	if ((number == SIGBUS && handle_bus_error(&call)) || !is_function(call.handler))
		return;

	void *top = atomic_load(&hosts[number].may_move) ? handler_stack_find_room(context) : NULL;
	if (!top) {
		call_handler(&call);
		return;
	}
	/* Once we have left the signal stack, a further signal would overwrite this frame. */
	call.mask = kernel_change_mask(SIG_BLOCK, ALL_SIGNALS);
	arch_call_on_stack(&call, call_on_thread_stack, top);
}

static bool needs_relay(int number, const struct sigaction *action)
{
	/* An ignored signal must stay ignored in the kernel, which keeps that across exec. */
	return (number == SIGBUS && kernel_bus_errors_are_caught() &&
		action->sa_handler != SIG_IGN) ||
	       (atomic_load(&is_relaying_stacks) && handler_stack_may_move(action));
}

static struct sigaction relay_action_for(int number, const struct sigaction *action)
{
	struct sigaction ours = *action;

	ours.sa_sigaction = relay;
	ours.sa_flags |= SA_SIGINFO;
	if (!is_function(action->sa_handler))
		ours.sa_flags |= SA_ONSTACK;
	if (number == SIGBUS) /* or a fault of ours would use up the host's handler */
		ours.sa_flags = (int)((unsigned)ours.sa_flags & ~SA_RESETHAND);
	return ours;
}

static void restore_host_view(struct sigaction *action, sighandler_t handler,
			      unsigned changed_flags)
{
	if (is_relay(action->sa_handler))
		action->sa_handler = handler;
	action->sa_flags ^= (int)changed_flags;
}

int relay_sigaction(int number, const struct sigaction *action, struct sigaction *earlier)
{
	sighandler_t earlier_handler = atomic_load(&hosts[number].handler);
	unsigned earlier_flags = atomic_load(&hosts[number].changed_flags);
	unsigned changed_flags = 0;
	struct sigaction ours;

	/* A child of vfork shares our table, but has actions of its own. */
	bool is_noted = action && process_is_ours();
	/* A host that read the relay by a raw system call may set it again. */
	if (is_noted && is_relay(action->sa_handler)) {
		changed_flags = earlier_flags;
	} else if (is_noted && needs_relay(number, action)) {
		ours = relay_action_for(number, action);
		changed_flags = (unsigned)(ours.sa_flags ^ action->sa_flags);
		atomic_store(&hosts[number].may_move, handler_stack_may_move(action));
		atomic_store(&hosts[number].handler, action->sa_handler);
		action = &ours;
	}
	if (libc()->sigaction(number, action, earlier) < 0)
		return -1;
	if (is_noted)
		atomic_store(&hosts[number].changed_flags, changed_flags);
	if (earlier)
		restore_host_view(earlier, earlier_handler, earlier_flags);
	return 0;
}

/* Sets the host's action again if the relay must be added to it or removed from it. */
static void renew(int number)
{
	int saved_errno = errno;
	struct sigaction action;

	if (libc()->sigaction(number, NULL, &action) == 0) {
		bool has_relay = is_relay(action.sa_handler);

		restore_host_view(&action, atomic_load(&hosts[number].handler),
				  atomic_load(&hosts[number].changed_flags));
		/* An action that was never set has no flags at all. */
		if (has_relay != needs_relay(number, &action) &&
		    relay_sigaction(number, &action, NULL) == 0 && action.sa_flags == 0)
			atomic_fetch_xor(&hosts[number].changed_flags, LIBC_ACTION_FLAGS);
	}
	errno = saved_errno;
}

/* The host has just set this signal's action, bypassing relay_sigaction(). */
static void adopt_action(int number)
{
	if ((number != SIGBUS && !atomic_load(&hosts[number].changed_flags)) || !process_is_ours())
		return;
	if (kernel_action_of(number).handler != relay)
		atomic_store(&hosts[number].changed_flags, 0);
	if (number == SIGBUS)
		renew(number);
}

long relay_raw_sigaction(int number, const struct kernel_action *action,
			 struct kernel_action *earlier, size_t mask_bytes)
{
	long result = raw_syscall(SYS_rt_sigaction, number, action, earlier, mask_bytes);

	if (result == 0 && earlier && earlier->handler == relay) {
		earlier->handler = (void *)atomic_load(&hosts[number].handler);
		earlier->flags ^= atomic_load(&hosts[number].changed_flags);
	}
	if (result == 0 && action && libc_if_found())
		adopt_action(number);
	return result;
}

sighandler_t relay_signal(sighandler_t (*set)(int, sighandler_t), int number, sighandler_t handler)
{
	sighandler_t earlier = set(number, handler);

	if (is_relay(earlier))
		earlier = atomic_load(&hosts[number].handler);
	if (earlier != SIG_ERR)
		adopt_action(number);
	return earlier;
}

static void renew_all(void)
{
	for (int number = 1; number < NSIG; number++)
		if (number != TIMER_SIGNAL)
			renew(number);
}

void relay_begin(bool is_interposed)
{
	kernel_set_bus_errors_caught(true);
	if (is_interposed && !atomic_exchange(&is_relaying_stacks, true))
		renew_all();
	else
		renew(SIGBUS);
}

void relay_end(void)
{
	kernel_set_bus_errors_caught(false);
	atomic_store(&is_relaying_stacks, false);
	renew_all();
}
