/*
 * Interposes the calls that wait for signals, to hide our ticks from them. A tick stays pending in
 * a thread that blocks SIGPROF and has no reserved signal. These calls would return it to the host
 * as a signal that it never asked for, or be interrupted by it.
 */
#undef _FORTIFY_SOURCE /* its inline ppoll would clash with ours */
#include "collector/base/kernel.h"
#include "collector/base/libc.h"
#include "collector/base/process.h"
#include "collector/sampling/handler.h"
#include "collector/sampling/self.h"
#include "collector/sampling/timer.h"

static bool signal_is_only_ours(void)
{
	return handler_was_installed() && !handler_host_uses_signal();
}

/* The reserved signals that the thread has blocked by a raw system call. The others must stay
 * unblocked for libc. */
static uint64_t blocked_reserved_signals(void)
{
	return reserved_signal_was_taken() && (!self_thread || self_thread->hides_its_mask)
		       ? kernel_change_mask(SIG_BLOCK, 0) & RESERVED_SIGNALS
		       : 0;
}

/* A sleeping thread uses no CPU, so blocking our signal meanwhile costs no sample. */
static const sigset_t *keep_ours_blocked(const sigset_t *mask, sigset_t *copy)
{
	if (!mask)
		return NULL;
	self_before_unblocking(~kernel_signals_in(mask));
	*copy = *mask;
	kernel_put_signals(copy, kernel_signals_in(mask) | blocked_reserved_signals() |
					 (signal_is_only_ours() ? SIGNAL_BIT(TIMER_SIGNAL) : 0));
	return copy;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

INTERPOSER int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
	siginfo_t received;
	int number;

	/* Our tick can only have been pending already, so no time has passed. */
	do
		number = libc()->sigtimedwait(set, &received, timeout);
	while (number > 0 && timer_sent(&received));
	if (number > 0 && info)
		*info = received;
	return number;
}

INTERPOSER int sigwaitinfo(const sigset_t *set, siginfo_t *info)
{
	return sigtimedwait(set, info, NULL);
}

INTERPOSER int sigwait(const sigset_t *set, int *number)
{
	int received;

	do
		received = sigtimedwait(set, NULL, NULL);
	while (received < 0 && errno == EINTR);
	if (received < 0)
		return errno;
	*number = received;
	return 0;
}

INTERPOSER int sigpending(sigset_t *set)
{
	int result = libc()->sigpending(set);

	if (result == 0 && sigismember(set, TIMER_SIGNAL) && handler_was_installed() &&
	    process_is_ours() && !timer_discard_pending(TIMER_SIGNAL))
		sigdelset(set, TIMER_SIGNAL);
	if (result == 0 && reserved_signal_was_taken())
		kernel_put_signals(set, kernel_signals_in(set) & ~RESERVED_SIGNALS);
	return result;
}

INTERPOSER int signalfd(int fd, const sigset_t *set, int flags)
{
	sigset_t without_ours = *set;

	if (handler_was_installed())
		kernel_put_signals(&without_ours, kernel_signals_in(set) & ~RESERVED_SIGNALS);
	if (kernel_is_blanket_set(kernel_signals_in(set)) && signal_is_only_ours())
		sigdelset(&without_ours, TIMER_SIGNAL);
	else if (sigismember(set, TIMER_SIGNAL))
		self_refuse_ticks(REFUSAL_SIGNALFD, true);
	return libc()->signalfd(fd, &without_ours, flags);
}

INTERPOSER int sigsuspend(const sigset_t *mask)
{
	sigset_t copy;

	return libc()->sigsuspend(keep_ours_blocked(mask, &copy));
}

INTERPOSER int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
		     const sigset_t *mask)
{
	sigset_t copy;

	return libc()->ppoll(fds, count, timeout, keep_ours_blocked(mask, &copy));
}

/* What ppoll() becomes under _FORTIFY_SOURCE. */
INTERPOSER int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
			   const sigset_t *mask, size_t fds_bytes);
int __ppoll_chk(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
		const sigset_t *mask, size_t fds_bytes)
{
	sigset_t copy;

	return libc()->__ppoll_chk(fds, count, timeout, keep_ours_blocked(mask, &copy), fds_bytes);
}

INTERPOSER int pselect(int count, fd_set *readable, fd_set *writable, fd_set *exceptional,
		       const struct timespec *timeout, const sigset_t *mask)
{
	sigset_t copy;

	return libc()->pselect(count, readable, writable, exceptional, timeout,
			       keep_ours_blocked(mask, &copy));
}

INTERPOSER int epoll_pwait(int fd, struct epoll_event *events, int capacity, int timeout_ms,
			   const sigset_t *mask)
{
	sigset_t copy;

	return libc()->epoll_pwait(fd, events, capacity, timeout_ms,
				   keep_ours_blocked(mask, &copy));
}

/* NOLINTNEXTLINE(readability-redundant-declaration): only glibc 2.35 and later have it */
INTERPOSER int epoll_pwait2(int fd, struct epoll_event *events, int capacity,
			    const struct timespec *timeout, const sigset_t *mask);
int epoll_pwait2(int fd, struct epoll_event *events, int capacity, const struct timespec *timeout,
		 const sigset_t *mask)
{
	sigset_t copy;

	if (!libc()->epoll_pwait2) {
		errno = ENOSYS;
		return -1;
	}
	return libc()->epoll_pwait2(fd, events, capacity, timeout, keep_ours_blocked(mask, &copy));
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
