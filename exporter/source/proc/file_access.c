#include "exporter/source/proc/file_access.h"
#include "exporter/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool file_user_is_trusted(const struct file_user *user)
{
	return user->uid == 0 || user->uid == geteuid();
}

/* `right` is S_IROTH or S_IXOTH. Of the user's groups we know only the ring's. */
static bool mode_grants(const struct file_user *user, const struct stat *file, mode_t right)
{
	if (file->st_uid == user->uid)
		return file->st_mode & right << 6;
	return file->st_mode & (file->st_gid == user->gid ? right << 3 : right);
}

/* Checks the folders where the open file really lies, whatever links led to it. */
static bool can_reach(const struct file_user *user, const char *root, int fd,
		      const struct stat *file)
{
	char link[64];
	char path[PATH_MAX + sizeof link];
	size_t root_bytes = (size_t)snprintf(path, sizeof link, "%s", root);
	struct stat step;

	snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
	ssize_t size = readlink(link, path + root_bytes, PATH_MAX - 1);
	if (size <= 0)
		return false;
	path[root_bytes + (size_t)size] = '\0';

	for (char *slash = strchr(path + root_bytes + 1, '/'); slash;
	     slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (lstat(path, &step) < 0 || !S_ISDIR(step.st_mode) ||
		    !mode_grants(user, &step, S_IXOTH))
			return false;
		*slash = '/';
	}
	return lstat(path, &step) == 0 && file_is_same(&step, file);
}

int file_open_as(const struct file_user *user, const char *root, const char *path, int flags,
		 struct stat *file)
{
	char full[PATH_MAX];

	if (path[0] != '/')
		return -ENOENT;
	if (snprintf(full, sizeof full, "%s%s", root, path) >= (int)sizeof full)
		return -ENAMETOOLONG;

	int fd = file_open_regular(AT_FDCWD, full, flags, file);
	if (fd < 0 || file_user_is_trusted(user) ||
	    (mode_grants(user, file, S_IROTH) && can_reach(user, root, fd, file)))
		return fd;
	close(fd);
	return -EACCES;
}

int file_open_mapped_as(const struct file_user *user, const char *link, struct stat *file)
{
	int fd = file_open_regular(AT_FDCWD, link, 0, file);

	if (fd < 0 || file_user_is_trusted(user) || mode_grants(user, file, S_IROTH))
		return fd;
	close(fd);
	return -EACCES;
}
