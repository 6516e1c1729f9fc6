#include "shm/base/folder_group.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

int folder_make(const char *path)
{
	char part[PATH_MAX];
	struct stat parent = {0};

	if (stat(path, &parent) == 0)
		return S_ISDIR(parent.st_mode) ? 0 : -ENOTDIR;
	if (strlen(path) >= sizeof part)
		return -ENAMETOOLONG;
	stat(*path == '/' ? "/" : ".", &parent);
	for (size_t end = 0; path[end];) {
		end += strspn(path + end, "/");
		end += strcspn(path + end, "/");
		snprintf(part, sizeof part, "%.*s", (int)end, path);
		if (stat(part, &parent) == 0)
			continue;

		mode_t mode = parent.st_mode & S_ISGID ? parent.st_mode & 07777 : 0700;
		if (mkdir(part, mode) < 0 && errno != EEXIST)
			return -errno;
		/* Set the mode again, to undo the umask. Use a descriptor, since the name may have
		 * been replaced by a symbolic link. */
		long fd = raw_syscall(SYS_openat, AT_FDCWD, part,
				      O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (fd >= 0) {
			raw_syscall(SYS_fchmod, fd, mode);
			raw_syscall(SYS_close, fd);
		}
	}
	return 0;
}
