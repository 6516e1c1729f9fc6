#include "collector/sampling/interrupted_call.h"
#include "collector/base/kernel.h"
#include "collector/sampling/own_time.h"
#include "collector/sampling/reserved_signal.h"
#include "collector/sampling/timer.h"
#include "collector/unwind/memory_view.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#define NEVER_WAITS (MSG_DONTWAIT | MSG_ERRQUEUE | MSG_OOB)

static _Atomic bool has_given_up;

static bool has_no_input(int fd)
{
	long flags = raw_syscall(SYS_fcntl, fd, F_GETFL);
	struct pollfd wanted = {.fd = fd, .events = POLLIN};

	return flags >= 0 && !(flags & O_NONBLOCK) && (flags & O_ACCMODE) != O_WRONLY &&
	       raw_syscall(SYS_ppoll, &wanted, 1, &(struct timespec){0}) == 0;
}

static bool is_unnamed_pipe(int fd)
{
	struct statfs file_system = {0};

	raw_syscall(SYS_fstatfs, fd, &file_system);
	return file_system.f_type == PIPEFS_MAGIC;
}

static int socket_option(int fd, int name)
{
	int value = 0;
	socklen_t size = sizeof value;

	raw_syscall(SYS_getsockopt, fd, SOL_SOCKET, name, &value, &size);
	return value;
}

/* In other families, or with a higher SO_RCVLOWAT, a read may succeed although poll() reports no
 * input. */
static bool is_plain_socket(int fd)
{
	int family = socket_option(fd, SO_DOMAIN);

	return (family == AF_UNIX || family == AF_INET || family == AF_INET6) &&
	       socket_option(fd, SO_RCVLOWAT) == 1;
}

static bool receive_would_block(const struct call_registers *call)
{
	int fd = (int)call->arguments[0];

	return is_plain_socket(fd) && has_no_input(fd);
}

/* Other files may return at once although poll() reports no input: a raw terminal, for one, or a
 * named pipe that never had a writer. Polling some, such as /proc/self/mounts, uses up an event. */
static bool read_would_block(const struct call_registers *call)
{
	int fd = (int)call->arguments[0];

	return (is_plain_socket(fd) || is_unnamed_pipe(fd)) && has_no_input(fd);
}

static bool readv_would_block(const struct call_registers *call)
{
	struct iovec first;

	return view_copy(&first, (uintptr_t)call->arguments[1], sizeof first) && first.iov_len &&
	       read_would_block(call);
}

static bool futex_would_block(const struct call_registers *call)
{
	uint32_t word;

	return view_copy(&word, (uintptr_t)call->arguments[0], sizeof word) &&
	       word == (uint32_t)call->arguments[2];
}

/* Whether there are such children, and none has anything to report. It collects nothing. */
static bool children_are_running(long id_type, long id, long options)
{
	siginfo_t child = {0};

	return raw_syscall(SYS_waitid, id_type, id, &child, options | WNOHANG | WNOWAIT) == 0 &&
	       child.si_pid == 0;
}

/* A pidfd is left out, since it may be non-blocking. */
static bool waitid_would_block(const struct call_registers *call)
{
	int id_type = (int)call->arguments[0];

	return (id_type == P_ALL || id_type == P_PID || id_type == P_PGID) &&
	       children_are_running(call->arguments[0], call->arguments[1], call->arguments[3]);
}

static bool wait4_would_block(const struct call_registers *call)
{
	int pid = (int)call->arguments[0];
	long options = call->arguments[2] | WEXITED;

	if (pid == -1)
		return children_are_running(P_ALL, 0, options);
	return children_are_running(pid > 0 ? P_PID : P_PGID, pid > 0 ? pid : -(long)pid, options);
}

typedef bool blocking_test(const struct call_registers *call);

/* A tick that comes just before a call looks the same as one that made the kernel repeat it. EINTR
 * is right in both cases only if the call would block now, so only calls for which we can check
 * that are listed. A write is not: it may fit although poll() reports no room. */
static blocking_test *blocking_test_for(const struct call_registers *call)
{
	const long *argument = call->arguments;
	int futex_command = (int)argument[1] & FUTEX_CMD_MASK;

	switch (call->number) {
	case SYS_accept:
	case SYS_accept4:
		return receive_would_block;
	case SYS_read:
		return argument[2] ? read_would_block : NULL;
	case SYS_readv:
		return argument[2] ? readv_would_block : NULL;
	case SYS_recvmsg:
		return argument[2] & NEVER_WAITS ? NULL : receive_would_block;
	case SYS_recvfrom:
	case SYS_recvmmsg:
		return !argument[2] || argument[3] & NEVER_WAITS ? NULL : receive_would_block;
	case SYS_wait4:
		return argument[2] & WNOHANG ? NULL : wait4_would_block;
	case SYS_waitid:
		return argument[3] & WNOHANG ? NULL : waitid_would_block;
	case SYS_futex:
		/* One with a timeout is never repeated after a handler. */
		return (futex_command == FUTEX_WAIT || futex_command == FUTEX_WAIT_BITSET) &&
				       !argument[3]
			       ? futex_would_block
			       : NULL;
	default:
		return NULL;
	}
}

static uint64_t pending_signals(void)
{
	uint64_t pending = 0;

	raw_syscall(SYS_rt_sigpending, &pending, sizeof pending);
	return pending;
}

/* If any handler has SA_RESTART, the call may be rightly waiting for its repeat, and the pending
 * signal may be one that this handler has caused. */
static bool has_interrupting_signal(const ucontext_t *context)
{
	uint64_t deliverable = pending_signals() & ~kernel_signals_in(&context->uc_sigmask);
	uint64_t handled = 0;

	for (int number = 1; deliverable && number < NSIG; number++) {
		struct kernel_action action = kernel_action_of(number);

		if (SIGNAL_BIT(number) & (SIGNAL_BIT(TIMER_SIGNAL) | RESERVED_SIGNALS) ||
		    !kernel_is_function(action.handler))
			continue;
		if (action.flags & SA_RESTART)
			return false;
		handled |= SIGNAL_BIT(number);
	}
	return deliverable & handled;
}

static bool is_at_call(const ucontext_t *context)
{
	uint32_t instruction = 0;

	return view_copy(&instruction, arch_context_program_counter(context),
			 SYSTEM_CALL_INSTRUCTION_BYTES) &&
	       instruction == SYSTEM_CALL_INSTRUCTION;
}

bool interrupted_call_should_fail(const ucontext_t *context, const struct call_registers *call)
{
	blocking_test *would_block = blocking_test_for(call);

	return would_block && has_interrupting_signal(context) && would_block(call);
}

void interrupted_call_give_up(void)
{
	atomic_store(&has_given_up, true);
}

/* A seccomp filter may kill for any call that the checks make. We ask the kernel about the filters
 * that we can't see, which docs/guarantees.md requires to allow prctl(). */
static bool may_make_calls(void)
{
	return !kernel_is_valgrind() && !kernel_may_kill();
}

/* Another thread could take the signal, and the call would fail although no handler had run. The
 * helper thread blocks the host's signals, so it doesn't count. */
static bool host_has_one_thread(void)
{
	uint32_t threads = kernel_count_threads();

	return threads == (own_time_has_thread() ? 2 : 1);
}

void interrupted_call_restore(ucontext_t *context, const struct call_registers *call)
{
	if (!atomic_load(&has_given_up) && blocking_test_for(call) && is_at_call(context) &&
	    may_make_calls() && host_has_one_thread() &&
	    interrupted_call_should_fail(context, call))
		arch_skip_call(context, -EINTR);
}
