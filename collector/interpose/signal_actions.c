/*
 * Keeps our handler in place when the host sets an action for SIGPROF, as daemons that reset every
 * signal, Go, and programs that clean up on any fatal signal all do. The host sees its own action.
 */
#include "collector/interpose/signal_actions.h"
#include "collector/base/libc.h"
#include "collector/base/lock.h"
#include "collector/base/process.h"
#include "collector/interpose/signal_stacks.h"
#include "collector/sampling/guarded_handlers.h"
#include "collector/sampling/handler.h"
#include "collector/sampling/interrupted_call.h"
#include "collector/sampling/relay.h"
#include "collector/sampling/self.h"
#include "collector/sampling/timer.h"

struct swap {
	const struct sigaction *action;
	struct sigaction *earlier;
};

/* siginterrupt() has asked that signal() leave SA_RESTART out. */
static _Atomic bool interrupts_calls;

static bool may_be_relayed(int number)
{
	return number >= 1 && number < NSIG && number != TIMER_SIGNAL;
}

static sighandler_t set_handler_by(sighandler_t (*set)(int, sighandler_t), int number,
				   sighandler_t handler)
{
	return may_be_relayed(number) ? relay_signal(set, number, handler) : set(number, handler);
}

static bool is_ours_to_keep(int number)
{
	return number == TIMER_SIGNAL && handler_was_installed() && process_is_ours();
}

static int swap_under_lock(void *argument)
{
	const struct swap *swap = argument;

	return handler_swap_host_action(swap->action, swap->earlier);
}

static int swap_host_action(const struct sigaction *action, struct sigaction *earlier)
{
	/* Dereference the host's pointers outside the lock, so that a bad one faults as it would in
	 * libc. */
	struct sigaction given = action ? *action : (struct sigaction){0};
	struct sigaction found;

	given.sa_flags |= LIBC_ACTION_FLAGS;
	int result = lock_run(swap_under_lock, &(struct swap){action ? &given : NULL, &found});

	if (result < 0) {
		errno = -result;
		return -1;
	}
	if (earlier)
		*earlier = found;
	return 0;
}

static sighandler_t swap_host_handler(sighandler_t handler, int flags)
{
	struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
	struct sigaction earlier;

	if (!(flags & SA_NODEFER) && !LIBC_IS_MUSL)
		sigaddset(&action.sa_mask, TIMER_SIGNAL);
	if (handler == SIG_ERR) {
		errno = EINVAL;
		return SIG_ERR;
	}
	return swap_host_action(&action, &earlier) < 0 ? SIG_ERR : earlier.sa_handler;
}

struct raw_swap {
	int number;
	bool sets;
	struct kernel_action action;
	struct kernel_action earlier;
};

static int swap_reserved_under_lock(void *argument)
{
	struct raw_swap *swap = argument;

	return reserved_signal_swap_action(swap->number, swap->sets ? &swap->action : NULL,
					   &swap->earlier);
}

/* Only a raw system call can set the reserved signals' actions, as when a child resets every
 * action. */
static bool swap_reserved(int number, const struct kernel_action *action,
			  struct kernel_action *earlier)
{
	if (!may_be_relayed(number) || !(SIGNAL_BIT(number) & RESERVED_SIGNALS) ||
	    !reserved_signal_was_taken() || !process_is_ours())
		return false;

	struct raw_swap swap = {number, action, action ? *action : (struct kernel_action){0}, {0}};
	if (!lock_run(swap_reserved_under_lock, &swap))
		return false;
	if (earlier)
		*earlier = swap.earlier;
	return true;
}

static void note_action(int number, const struct kernel_action *action)
{
	if (kernel_is_function(action->handler) && action->flags & SA_RESTART)
		interrupted_call_give_up();
	if (guarded_handlers_add(number, action))
		self_renew_reserved_signal();
}

long signal_actions_swap_raw(int number, const struct kernel_action *action,
			     struct kernel_action *earlier, size_t mask_bytes)
{
	struct sigaction given = {0};
	struct sigaction found;

	if (mask_bytes == sizeof action->mask && swap_reserved(number, action, earlier))
		return 0;
	if (may_be_relayed(number)) {
		long result = relay_raw_sigaction(number, action, earlier, mask_bytes);

		if (result == 0 && action)
			note_action(number, action);
		return result;
	}
	if (mask_bytes != sizeof action->mask || !is_ours_to_keep(number))
		return raw_syscall(SYS_rt_sigaction, number, action, earlier, mask_bytes);
	if (action) {
		given.sa_sigaction = action->handler;
		given.sa_flags = (int)action->flags;
		given.sa_restorer = action->restorer;
		memcpy(&given.sa_mask, &action->mask, mask_bytes);
	}

	int result = lock_run(swap_under_lock, &(struct swap){action ? &given : NULL, &found});
	if (result == 0 && earlier)
		*earlier = (struct kernel_action){found.sa_sigaction, (unsigned)found.sa_flags,
						  found.sa_restorer,
						  kernel_signals_in(&found.sa_mask)};
	return result;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

INTERPOSER int sigaction(int number, const struct sigaction *action, struct sigaction *earlier)
{
	if (is_ours_to_keep(number))
		return swap_host_action(action, earlier);
	if (!may_be_relayed(number))
		return libc()->sigaction(number, action, earlier);
	if (action)
		note_action(number,
			    &(struct kernel_action){.handler = action->sa_sigaction,
						    .flags = (unsigned)action->sa_flags,
						    .mask = kernel_signals_in(&action->sa_mask)});
	return signal_stacks_set_action(number, action, earlier);
}

INTERPOSER sighandler_t signal(int number, sighandler_t handler)
{
	if (handler != SIG_DFL && handler != SIG_IGN)
		interrupted_call_give_up(); /* since it sets SA_RESTART */
	return is_ours_to_keep(number)
		       ? swap_host_handler(handler, interrupts_calls ? 0 : SA_RESTART)
		       : set_handler_by(libc()->signal, number, handler);
}

INTERPOSER sighandler_t sysv_signal(int number, sighandler_t handler)
{
	return is_ours_to_keep(number)
		       ? swap_host_handler(handler, (int)(SA_RESETHAND | SA_NODEFER))
		       : set_handler_by(libc()->sysv_signal, number, handler);
}

/* What signal() becomes in a program compiled as strict ISO C. */
INTERPOSER sighandler_t __sysv_signal(int number, sighandler_t handler)
{
	return sysv_signal(number, handler);
}

INTERPOSER sighandler_t ssignal(int number, sighandler_t handler)
{
	return signal(number, handler);
}

INTERPOSER sighandler_t bsd_signal(int number, sighandler_t handler);
sighandler_t bsd_signal(int number, sighandler_t handler)
{
	return signal(number, handler);
}

INTERPOSER int siginterrupt(int number, int interrupts)
{
	struct sigaction action;

	if (number == TIMER_SIGNAL && !LIBC_IS_MUSL) /* musl's signal() does not remember it */
		interrupts_calls = interrupts;
	if (!is_ours_to_keep(number))
		return libc()->siginterrupt(number, interrupts);
	if (swap_host_action(NULL, &action) < 0)
		return -1;
	action.sa_flags = interrupts ? action.sa_flags & ~SA_RESTART : action.sa_flags | SA_RESTART;
	return swap_host_action(&action, NULL);
}

INTERPOSER int sigignore(int number)
{
	return sigaction(number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
}

INTERPOSER sighandler_t sigset(int number, sighandler_t handler)
{
	struct sigaction earlier;
	bool holds = handler == SIG_HOLD;

	if (sigaction(number, holds ? NULL : &(struct sigaction){.sa_handler = handler}, &earlier) <
	    0)
		return SIG_ERR;
	if (!holds)
		self_before_unblocking(SIGNAL_BIT(number));

	uint64_t mask =
		kernel_change_mask_for_host(holds ? SIG_BLOCK : SIG_UNBLOCK, SIGNAL_BIT(number));
	if (holds)
		self_after_blocking(mask, mask | SIGNAL_BIT(number));
	return mask & SIGNAL_BIT(number) ? SIG_HOLD : earlier.sa_handler;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
