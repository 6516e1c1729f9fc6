#include "shm/session/notice_link.h"
#include "shm/base/raw_syscall.h"
#include "shm/ring/memory_layout.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

int notice_link_leave(const char *folder, const char *text)
{
	char path[PATH_MAX];

	/* The name is a hash of the text, so that a thousand processes with the same notice leave
	 * one link. */
	if (snprintf(path, sizeof path, "%s/" NOTICE_LINK_PREFIX "%lx", folder,
		     (unsigned long)memory_check(1, text, strlen(text))) >= PATH_MAX)
		return -ENAMETOOLONG;

	long result = raw_syscall(SYS_symlinkat, text, AT_FDCWD, path);
	return result == -EEXIST ? 0 : (int)result;
}

bool notice_link_is_named(const char *name)
{
	return strncmp(name, NOTICE_LINK_PREFIX, strlen(NOTICE_LINK_PREFIX)) == 0;
}

bool notice_link_take(int folder_fd, const char *name, char text[NOTICE_TEXT_BYTES + 1])
{
	long size = notice_link_is_named(name)
			    ? raw_syscall(SYS_readlinkat, folder_fd, name, text, NOTICE_TEXT_BYTES)
			    : 0;

	if (size <= 0)
		return false;
	text[size] = '\0';
	raw_syscall(SYS_unlinkat, folder_fd, name, 0);
	return true;
}
