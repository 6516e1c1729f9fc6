#include "collector/base/descriptors.h"
#include "collector/base/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#define CLOSE_AFTER_UNSHARING 2

#define MAX_PRIVATE 900 /* under the usual limit of 1024, which applies to each table */
#define MAX_SHARED 32
/* Out of the way of a host that expects the lowest free number. */
#define FIRST_SHARED_NUMBER 700
/* Our descriptors are marked with F_SETSIG, because the inode alone would also match the host's own
 * descriptor for the same library. No host uses this signal, and our sockets must send it anyway:
 * see wake_signal.c. */
#define OUR_MARK LIBC_CANCEL_SIGNAL

static enum {
	TABLE_SHARED,
	TABLE_PRIVATE,
	TABLE_LEFT_IN_PARENT,
} table;
static unsigned kept_count;

bool descriptors_leave_host(void)
{
	return raw_syscall(SYS_close_range, 0, ~0U, CLOSE_AFTER_UNSHARING) == 0;
}

struct apart_call {
	int (*function)(void *argument);
	void *argument;
	int result;
};

static __attribute__((noinline)) void call_and_exit(struct apart_call *call)
{
	call->result = descriptors_leave_host() ? call->function(call->argument) : -ENOSYS;
	raw_syscall(SYS_exit, 0);
}

/* As after vfork, the new thread runs on our stack while we wait, and never returns into this
 * frame. The barrier keeps the call from becoming a jump, which would reuse the frame. */
static __attribute__((noinline)) long run_on_new_thread(struct apart_call *call)
{
	long tid = raw_syscall(SYS_clone, CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND |
						  CLONE_THREAD | CLONE_SYSVSEM | CLONE_VFORK);

	if (tid == 0)
		call_and_exit(call);
	__asm__ volatile("" : : : "memory");
	return tid;
}

int descriptors_run_apart(int (*function)(void *argument), void *argument)
{
	struct apart_call call = {function, argument, -ECANCELED};
	uint64_t mask = kernel_change_mask(SIG_SETMASK, ALL_SIGNALS);
	long tid = run_on_new_thread(&call);

	kernel_change_mask(SIG_SETMASK, mask);
	return tid < 0 ? (int)tid : call.result;
}

void descriptors_set_private(bool is_private)
{
	table = is_private ? TABLE_PRIVATE : TABLE_SHARED;
	kept_count = 0;
}

bool descriptors_are_private(void)
{
	return table == TABLE_PRIVATE;
}

void descriptors_after_fork(void)
{
	if (table == TABLE_PRIVATE)
		table = TABLE_LEFT_IN_PARENT;
}

static uint64_t inode_of(int fd)
{
	struct stat file = {0};

	raw_syscall(SYS_fstat, fd, &file);
	return file.st_ino;
}

bool descriptor_keep(struct kept_descriptor *kept, int fd)
{
	if (kept_count >= (table == TABLE_PRIVATE ? MAX_PRIVATE : MAX_SHARED)) {
		raw_syscall(SYS_close, fd);
		return false;
	}
	if (table == TABLE_SHARED) {
		long moved = raw_syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, FIRST_SHARED_NUMBER);

		if (moved >= 0) {
			raw_syscall(SYS_close, fd);
			fd = (int)moved;
		}
		raw_syscall(SYS_fcntl, fd, F_SETSIG, OUR_MARK);
		kept->inode = inode_of(fd);
	}
	kept->fd = fd;
	kept->is_kept = true;
	kept_count++;
	return true;
}

static void forget(struct kept_descriptor *kept)
{
	kept->is_kept = false;
	kept_count--;
}

int descriptor_get(struct kept_descriptor *kept)
{
	if (!kept->is_kept)
		return -1;
	if (table == TABLE_PRIVATE ||
	    (table == TABLE_SHARED && raw_syscall(SYS_fcntl, kept->fd, F_GETSIG) == OUR_MARK &&
	     inode_of(kept->fd) == kept->inode))
		return kept->fd;
	forget(kept);
	return -1;
}

void descriptor_drop(struct kept_descriptor *kept)
{
	int fd = descriptor_get(kept);

	if (fd < 0)
		return;
	forget(kept);
	raw_syscall(SYS_close, fd);
}
