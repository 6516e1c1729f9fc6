/* Tells us when a thread blocks SIGPROF, so that its timer can move to a reserved signal. The mask
 * itself is libc's to set. */
#include "collector/interpose/signal_masks.h"
#include "collector/base/kernel.h"
#include "collector/base/libc.h"
#include "collector/base/process.h"
#include "collector/sampling/self.h"
#include "collector/sampling/timer.h"
#include "collector/unwind/libunwind_mode.h"

/* The reserved signal that the thread believes it has blocked by a raw call, or 0. */
static _Thread_local uint64_t kept_open;

static bool blocks_ticks(int how, uint64_t signals)
{
	return how != SIG_UNBLOCK && signals & SIGNAL_BIT(TIMER_SIGNAL);
}

/* Allocators change masks while they set themselves up, before libc's function can be looked for.
 */
static int change_early(int how, const sigset_t *set, sigset_t *earlier)
{
	uint64_t signals = set ? kernel_signals_in(set) & ~RESERVED_SIGNALS : 0;

	return (int)-raw_syscall(SYS_rt_sigprocmask, how, set ? &signals : NULL, earlier,
				 sizeof signals);
}

long signal_masks_change_raw(int how, const uint64_t *signals, uint64_t *earlier, size_t mask_bytes)
{
	const struct thread *thread = self_thread;
	uint64_t found;

	/* The kernel follows the host's pointers, so that a bad one fails as it would. */
	long result = raw_syscall(SYS_rt_sigprocmask, how, signals, earlier, mask_bytes);
	if (result < 0 || !thread)
		return result;
	if (earlier && *earlier & SIGNAL_BIT(TIMER_SIGNAL))
		*earlier |= kept_open;
	if (!signals || !process_is_ours())
		return 0;

	found = kernel_change_mask(SIG_BLOCK, 0);
	if (how == SIG_SETMASK || !(found & SIGNAL_BIT(TIMER_SIGNAL)))
		kept_open = 0;
	if (!(found & SIGNAL_BIT(TIMER_SIGNAL)))
		return 0;
	self_note_blocking();
	if (thread->timer_signal > TIMER_SIGNAL && found & SIGNAL_BIT(thread->timer_signal)) {
		kept_open = SIGNAL_BIT(thread->timer_signal);
		kernel_change_mask(SIG_UNBLOCK, kept_open);
	}
	return 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

INTERPOSER int pthread_sigmask(int how, const sigset_t *set, sigset_t *earlier)
{
	const struct libc_functions *next = libc_if_found();
	/* First, since `earlier` may be the same set. */
	bool blocks = set && blocks_ticks(how, kernel_signals_in(set));

	if (!next)
		return change_early(how, set, earlier);
	/* All is blocked there already, and libc would open its reserved signals. */
	if (libunwind_mode_is_inside())
		return next->pthread_sigmask(how, NULL, earlier);

	int error = next->pthread_sigmask(how, set, earlier);
	if (!error && set && how == SIG_SETMASK)
		kept_open = 0;
	if (!error && blocks)
		self_note_blocking();
	return error;
}

INTERPOSER int sigprocmask(int how, const sigset_t *set, sigset_t *earlier)
{
	int error = pthread_sigmask(how, set, earlier);

	if (error)
		errno = error;
	return error ? -1 : 0;
}

INTERPOSER int sighold(int number)
{
	sigset_t set = {0};

	return sigaddset(&set, number) < 0 ? -1 : sigprocmask(SIG_BLOCK, &set, NULL);
}

#if !LIBC_IS_MUSL
static int change_first_signals(int how, int signals)
{
	sigset_t set = {{(unsigned)signals}};

	return sigprocmask(how, &set, &set) < 0 ? -1 : (int)kernel_signals_in(&set);
}

INTERPOSER int sigblock(int signals)
{
	return change_first_signals(SIG_BLOCK, signals);
}

INTERPOSER int sigsetmask(int signals)
{
	return change_first_signals(SIG_SETMASK, signals);
}
#endif

/* The first call may install libc's handler for a signal that we have taken. */
INTERPOSER int pthread_cancel(pthread_t thread)
{
	self_renew_reserved_signal();
	int error = libc()->pthread_cancel(thread);

	if (LIBC_IS_MUSL)
		self_renew_reserved_signal();
	return error;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
