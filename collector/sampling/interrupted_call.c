#include "collector/sampling/interrupted_call.h"
#include "collector/base/kernel.h"
#include "collector/unwind/memory_view.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define NEVER_WAITS (MSG_DONTWAIT | MSG_ERRQUEUE | MSG_OOB)

/* What must be checked before we know that a call would block. Only calls that signals are
 * documented to interrupt are listed. The kernel repeats some others, such as fork, whatever the
 * handler asks for. */
enum wait_kind {
	WAIT_NEVER,
	WAIT_TO_READ, /* from the descriptor in its first argument */
	WAIT_TO_WRITE,
	WAIT_FOR_FIFO,
	WAIT_FOR_OTHERS, /* a child or a lock's holder, so its caller always expects it to block */
};

static _Atomic bool passed_filter; /* the one that was in place at the start */
static _Atomic bool expects_filter;

static enum wait_kind unless(bool never_waits, enum wait_kind kind)
{
	return never_waits ? WAIT_NEVER : kind;
}

static enum wait_kind wait_kind_of(const struct call_registers *call)
{
	const long *argument = call->arguments;
	int second = (int)argument[1];

	switch (call->number) {
	case SYS_read:
	case SYS_readv:
	case SYS_accept:
	case SYS_accept4:
	case SYS_mq_timedreceive:
		return WAIT_TO_READ;
	case SYS_recvmsg:
		return unless(argument[2] & NEVER_WAITS, WAIT_TO_READ);
	case SYS_recvfrom:
	case SYS_recvmmsg:
		return unless(argument[3] & NEVER_WAITS, WAIT_TO_READ);
	case SYS_write:
	case SYS_writev:
	case SYS_connect:
	case SYS_sendfile:
	case SYS_mq_timedsend:
		return WAIT_TO_WRITE;
	case SYS_sendmsg:
		return unless(argument[2] & NEVER_WAITS, WAIT_TO_WRITE);
	case SYS_sendto:
	case SYS_sendmmsg:
		return unless(argument[3] & NEVER_WAITS, WAIT_TO_WRITE);
	case SYS_openat:
		return unless(argument[2] & (O_NONBLOCK | O_RDWR | O_PATH), WAIT_FOR_FIFO);
#ifdef SYS_open
	case SYS_open:
		return unless(second & (O_NONBLOCK | O_RDWR | O_PATH), WAIT_FOR_FIFO);
#endif
	case SYS_wait4:
		return unless(argument[2] & WNOHANG, WAIT_FOR_OTHERS);
	case SYS_waitid:
		return unless(argument[3] & WNOHANG, WAIT_FOR_OTHERS);
	case SYS_flock:
		return unless(second & (LOCK_NB | LOCK_UN), WAIT_FOR_OTHERS);
	case SYS_fcntl:
		return unless(second != F_SETLKW && second != F_OFD_SETLKW, WAIT_FOR_OTHERS);
	case SYS_futex:
		second &= FUTEX_CMD_MASK;
		return unless(second != FUTEX_WAIT && second != FUTEX_WAIT_BITSET, WAIT_FOR_OTHERS);
	default:
		return WAIT_NEVER;
	}
}

static bool descriptor_would_block(int fd, short events)
{
	long flags = raw_syscall(SYS_fcntl, fd, F_GETFL);
	struct pollfd wanted = {.fd = fd, .events = events};

	return flags >= 0 && !(flags & O_NONBLOCK) &&
	       raw_syscall(SYS_ppoll, &wanted, 1, &(struct timespec){0}) == 0;
}

static bool opens_fifo(const struct call_registers *call)
{
	bool has_folder = call->number == SYS_openat;
	struct stat file = {0};

	return raw_syscall(SYS_newfstatat, has_folder ? call->arguments[0] : AT_FDCWD,
			   call->arguments[has_folder], &file) == 0 &&
	       S_ISFIFO(file.st_mode);
}

/* The tick may also have come just before a call that has not begun. EINTR is then right only if
 * the call would block, as it would be for a signal that came a moment later. A write to a disk
 * file, for one, never fails with it. */
static bool would_block(const struct call_registers *call, enum wait_kind kind)
{
	if (kind == WAIT_TO_READ || kind == WAIT_TO_WRITE)
		return descriptor_would_block((int)call->arguments[0],
					      kind == WAIT_TO_READ ? POLLIN : POLLOUT);
	return kind == WAIT_FOR_OTHERS || opens_fifo(call);
}

static uint64_t pending_signals(void)
{
	uint64_t pending = 0;

	raw_syscall(SYS_rt_sigpending, &pending, sizeof pending);
	return pending;
}

static bool has_interrupting_signal(const ucontext_t *context)
{
	uint64_t deliverable = pending_signals() & ~kernel_signals_in(&context->uc_sigmask);

	for (; deliverable; deliverable &= deliverable - 1) {
		struct kernel_action action = {0};

		raw_syscall(SYS_rt_sigaction, __builtin_ctzll(deliverable) + 1, 0, &action,
			    sizeof action.mask);
		if ((uintptr_t)action.handler > (uintptr_t)SIG_IGN && !(action.flags & SA_RESTART))
			return true;
	}
	return false;
}

static bool is_at_call(const ucontext_t *context)
{
	uint32_t instruction = 0;

	return view_copy(&instruction, arch_context_program_counter(context),
			 SYSTEM_CALL_INSTRUCTION_BYTES) &&
	       instruction == SYSTEM_CALL_INSTRUCTION;
}

/* Being refused does no harm: the call is then repeated. */
static bool survives_calls(void)
{
	pending_signals();
	raw_syscall(SYS_fcntl, -1, F_GETFL);
	raw_syscall(SYS_ppoll, &(struct pollfd){.fd = -1}, 1, &(struct timespec){0});
	return true;
}

void interrupted_call_prepare(void)
{
	if (!atomic_load(&expects_filter) && kernel_may_kill())
		atomic_store(&passed_filter, kernel_try_in_child(survives_calls));
}

void interrupted_call_expect_filter(void)
{
	atomic_store(&expects_filter, true);
}

static bool may_make_calls(void)
{
	return (atomic_load(&passed_filter) && !atomic_load(&expects_filter)) || !kernel_may_kill();
}

void interrupted_call_restore(ucontext_t *context, const struct call_registers *call)
{
	enum wait_kind kind = wait_kind_of(call);

	if (kind != WAIT_NEVER && !kernel_is_valgrind() && may_make_calls() &&
	    has_interrupting_signal(context) && is_at_call(context) && would_block(call, kind))
		arch_skip_call(context, -EINTR);
}
