#include "collector/control/wake_signal.h"
#include "collector/base/kernel.h"
#include "collector/base/lock.h"
#include "shm/base/lines.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>

/* The helper thread has this signal blocked, and nobody else ever sends it to that thread. */
#define WAKE_SIGNAL LIBC_CANCEL_SIGNAL
/* The signal that a socket sends instead at RLIMIT_SIGPENDING. It counts against that limit too,
 * and can exceed it. */
#define OVERFLOW_SIGNAL SIGIO
#define DRAIN_POLL_NS (NS_PER_MS / 4)

static _Atomic bool avoids_proc;

void wake_signal_route(int fd)
{
	struct f_owner_ex owner = {F_OWNER_TID, (pid_t)kernel_tid()};

	if (raw_syscall(SYS_fcntl, fd, F_SETOWN_EX, &owner) == 0 &&
	    raw_syscall(SYS_fcntl, fd, F_SETSIG, WAKE_SIGNAL) == 0)
		raw_syscall(SYS_fcntl, fd, F_SETFL, O_NONBLOCK | O_ASYNC);
}

static long take(int number, uint64_t wait_ns)
{
	const uint64_t signals = SIGNAL_BIT(number);
	struct timespec timeout = kernel_timespec(wait_ns);

	return raw_syscall(SYS_rt_sigtimedwait, &signals, 0, &timeout, sizeof signals);
}

long wake_signal_wait(uint64_t wait_ns)
{
	return take(WAKE_SIGNAL, wait_ns);
}

static void take_mask(char *line, void *mask)
{
	if (strncmp(line, "SigPnd:", strlen("SigPnd:")) == 0)
		*(uint64_t *)mask = lines_number(lines_next_field(line), 16);
}

/* Unlike sigpending, this leaves out the signals that are pending for the whole process. */
static uint64_t pending_for_thread(uint32_t tid)
{
	uint64_t mask = 0;
	char path[48], line[64];

	if (atomic_load(&avoids_proc))
		return 0;
	stpcpy(lines_put_number(stpcpy(path, "/proc/self/task/"), tid), "/status");
	lines_read(path, line, sizeof line, take_mask, &mask);
	return mask;
}

void wake_signal_drain(void)
{
	while (take(WAKE_SIGNAL, 0) > 0)
		;
}

void wake_signal_drain_overflow(void)
{
	/* A SIGIO that is pending for the whole process belongs to the host. If the thread has its
	 * own too, the kernel dequeues that one first. */
	if (pending_for_thread(kernel_tid()) & SIGNAL_BIT(OVERFLOW_SIGNAL))
		take(OVERFLOW_SIGNAL, 0);
}

void wake_signal_send(uint32_t helper_tid)
{
	raw_syscall(SYS_tgkill, kernel_pid(), helper_tid, WAKE_SIGNAL);
}

void wake_signal_avoid_proc(void)
{
	atomic_store(&avoids_proc, true);
}

static int has_some_queued(void *helper_tid)
{
	const uint64_t ours = SIGNAL_BIT(WAKE_SIGNAL) | SIGNAL_BIT(OVERFLOW_SIGNAL);

	return (pending_for_thread(*(uint32_t *)helper_tid) & ours) != 0;
}

bool wake_signal_await_drain(uint32_t helper_tid, uint64_t end_ns)
{
	bool had_some = false;

	/* The lock is taken for its stack, and so that no handler can longjmp away while a
	 * descriptor is open. */
	while (lock_run(has_some_queued, &helper_tid)) {
		if (kernel_clock_ns(CLOCK_MONOTONIC) > end_ns)
			return false;
		had_some = true;
		kernel_sleep_ns(DRAIN_POLL_NS);
	}
	return had_some;
}
