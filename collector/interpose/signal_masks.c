/* Interposes the calls that change a thread's signal mask, so that its timer can move to a reserved
 * signal when it blocks SIGPROF. libc still sets the mask itself. */
#include "collector/interpose/signal_masks.h"
#include "collector/base/kernel.h"
#include "collector/base/libc.h"
#include "collector/base/process.h"
#include "collector/sampling/self.h"
#include "collector/sampling/timer.h"
#include "collector/unwind/libunwind_mode.h"

/* The reserved signal that the thread believes it has blocked by a raw call, or 0. */
static _Thread_local uint64_t kept_open;

static uint64_t mask_after(int how, uint64_t signals, uint64_t earlier)
{
	if (how == SIG_SETMASK)
		return signals;
	return how == SIG_BLOCK ? earlier | signals : earlier & ~signals;
}

/* For allocators, which change masks while they initialize, before we can look up libc's
 * function. */
static int change_early(int how, const sigset_t *set, sigset_t *earlier)
{
	uint64_t signals = set ? kernel_signals_in(set) & ~RESERVED_SIGNALS : 0;

	return (int)-raw_syscall(SYS_rt_sigprocmask, how, set ? &signals : NULL, earlier,
				 sizeof signals);
}

long signal_masks_change_raw(int how, const uint64_t *signals, uint64_t *earlier, size_t mask_bytes)
{
	const struct thread *thread = self_thread;
	uint64_t own_earlier = 0;
	uint64_t *found = earlier ? earlier : &own_earlier;

	/* Let the kernel dereference the host's pointers first, so that a bad one fails as it would
	 * without us. */
	long result = raw_syscall(SYS_rt_sigprocmask, how, signals, found, mask_bytes,
				  MASK_CHANGE_FOR_HOST);
	if (result < 0 || !thread)
		return result;

	uint64_t before = *found;
	if (before & SIGNAL_BIT(TIMER_SIGNAL))
		*found |= kept_open;
	if (!signals)
		return 0;

	uint64_t mask = signals == found ? kernel_change_mask(SIG_BLOCK, 0)
					 : mask_after(how, *signals, before);
	self_before_unblocking(~mask);
	self_after_blocking(before, mask);

	uint64_t tick = thread->timer_signal > TIMER_SIGNAL ? SIGNAL_BIT(thread->timer_signal) : 0;
	if (how == SIG_SETMASK || !(mask & SIGNAL_BIT(TIMER_SIGNAL)))
		kept_open = 0;
	if (mask & SIGNAL_BIT(TIMER_SIGNAL) && mask & tick && process_is_ours()) {
		kept_open = tick;
		kernel_change_mask_for_host(SIG_UNBLOCK, tick);
	}
	return 0;
}

/* `next` returns 0 if it succeeds. */
static int change_by(int (*next)(int, const sigset_t *, sigset_t *), int how, const sigset_t *set,
		     sigset_t *earlier)
{
	/* Inside libunwind every signal is blocked already, and libc would unblock its reserved
	 * signals. */
	if (!set || libunwind_mode_is_inside())
		return next(how, NULL, earlier);

	/* Read `set` first, since `earlier` may point to the same memory. */
	uint64_t signals = kernel_signals_in(set);
	sigset_t own_earlier;
	sigset_t *found = earlier ? earlier : &own_earlier;

	self_before_unblocking(~mask_after(how, signals, ALL_SIGNALS));

	int result = next(how, set, found);
	if (result != 0)
		return result;
	if (how == SIG_SETMASK)
		kept_open = 0;
	self_after_blocking(kernel_signals_in(found),
			    mask_after(how, signals, kernel_signals_in(found)));
	return 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

INTERPOSER int pthread_sigmask(int how, const sigset_t *set, sigset_t *earlier)
{
	const struct libc_functions *next = libc_if_found();

	return next ? change_by(next->pthread_sigmask, how, set, earlier)
		    : change_early(how, set, earlier);
}

/* This must not call pthread_sigmask, which a later library may implement by calling
 * sigprocmask. */
INTERPOSER int sigprocmask(int how, const sigset_t *set, sigset_t *earlier)
{
	const struct libc_functions *next = libc_if_found();

	if (next)
		return change_by(next->sigprocmask, how, set, earlier);

	int error = change_early(how, set, earlier);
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
