/*
 * Keeps our handler in place when the host sets an action for SIGPROF, as daemons that reset every
 * signal, Go, and programs that clean up on any fatal signal all do. The host sees its own action.
 */
#include "collector/base/kernel.h"
#include "collector/base/libc.h"
#include "collector/base/lock.h"
#include "collector/base/process.h"
#include "collector/sampling/handler.h"
#include "collector/sampling/timer.h"

#include <sys/auxv.h>

/* Our handler needs this much above the kernel's signal frame before it moves to its own stack. */
#define HANDLER_ENTRY_BYTES 256

/* The signals whose handlers block ours because we asked for it, not the host. */
static _Atomic uint64_t shielded_signals;

struct swap {
	const struct sigaction *action;
	struct sigaction *earlier;
};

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
	/* The host's pointers are followed out here, where a bad one faults as it would in libc. */
	struct sigaction given = action ? *action : (struct sigaction){0};
	struct sigaction found;
	int result = lock_run(swap_under_lock, &(struct swap){action ? &given : NULL, &found});

	if (result < 0) {
		errno = -result;
		return -1;
	}
	if (earlier)
		*earlier = found;
	return 0;
}

/* An alternate stack is often sized for one signal frame, so ours must not land on top of the
 * host's. */
static int set_shielded_action(int number, const struct sigaction *action,
			       struct sigaction *earlier)
{
	bool was_shielded = atomic_load(&shielded_signals) & SIGNAL_BIT(number);
	bool shields = action && action->sa_flags & SA_ONSTACK &&
		       !sigismember(&action->sa_mask, TIMER_SIGNAL) && process_is_ours();
	struct sigaction shielded;

	if (shields) {
		shielded = *action;
		sigaddset(&shielded.sa_mask, TIMER_SIGNAL);
	}
	if (libc()->sigaction(number, shields ? &shielded : action, earlier) < 0)
		return -1;
	if (earlier && was_shielded)
		sigdelset(&earlier->sa_mask, TIMER_SIGNAL);
	if (shields)
		atomic_fetch_or(&shielded_signals, SIGNAL_BIT(number));
	else if (action && was_shielded && process_is_ours())
		atomic_fetch_and(&shielded_signals, ~SIGNAL_BIT(number));
	return 0;
}

static sighandler_t swap_host_handler(sighandler_t handler, int flags)
{
	struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
	struct sigaction earlier;

	if (handler == SIG_ERR) {
		errno = EINVAL;
		return SIG_ERR;
	}
	return swap_host_action(&action, &earlier) < 0 ? SIG_ERR : earlier.sa_handler;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

INTERPOSER int sigaction(int number, const struct sigaction *action, struct sigaction *earlier)
{
	if (is_ours_to_keep(number))
		return swap_host_action(action, earlier);
	if (number < 1 || number > 64 || number == TIMER_SIGNAL)
		return libc()->sigaction(number, action, earlier);
	return set_shielded_action(number, action, earlier);
}

INTERPOSER sighandler_t signal(int number, sighandler_t handler)
{
	return is_ours_to_keep(number) ? swap_host_handler(handler, SA_RESTART)
				       : libc()->signal(number, handler);
}

INTERPOSER sighandler_t sysv_signal(int number, sighandler_t handler)
{
	return is_ours_to_keep(number)
		       ? swap_host_handler(handler, (int)(SA_RESETHAND | SA_NODEFER))
		       : libc()->sysv_signal(number, handler);
}

/* What signal() becomes in a program compiled as strict ISO C. */
INTERPOSER sighandler_t __sysv_signal(int number, sighandler_t handler)
{
	return sysv_signal(number, handler);
}

/* The kernel accepts a stack too small for this CPU's signal frame, and kills the process when a
 * signal needs it. Unprofiled, none might ever come; so such a thread gets none from us. */
INTERPOSER int sigaltstack(const stack_t *stack, stack_t *earlier)
{
	size_t frame_bytes = getauxval(AT_MINSIGSTKSZ);
	uint64_t mask = kernel_change_mask(SIG_BLOCK, SIGNAL_BIT(TIMER_SIGNAL));
	stack_t now = {0};
	long result = raw_syscall(SYS_sigaltstack, stack, earlier);

	raw_syscall(SYS_sigaltstack, 0, &now);
	bool is_too_small = stack && now.ss_size &&
			    now.ss_size < (frame_bytes ? frame_bytes : 4096) + HANDLER_ENTRY_BYTES;
	if (!is_too_small || !handler_was_installed())
		kernel_change_mask(SIG_SETMASK, mask);
	if (result < 0)
		errno = (int)-result;
	return result < 0 ? -1 : 0;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
