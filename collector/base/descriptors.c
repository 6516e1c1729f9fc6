#include "collector/base/descriptors.h"
#include "collector/base/kernel.h"

#include <fcntl.h>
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
