#include "exporter/output/files/replace.h"
#include "exporter/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_SYMLINKS 40

/* Closes `fd`. */
static int write_and_close(int fd, const struct buffer *content)
{
	int error = whole_append(fd, content);

	return close(fd) < 0 && !error ? -errno : error;
}

static int write_in_place(const char *path, const struct buffer *content)
{
	/* Opened without waiting, so that a FIFO with no reader is an error and not a hang. */
	int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	if (fd < 0)
		return -errno;
	fcntl(fd, F_SETFL, 0);
	return write_and_close(fd, content);
}

/* Unlike realpath, this also follows a link to a file that doesn't exist yet. */
static int follow_links(const char *path, char target[PATH_MAX])
{
	if (snprintf(target, PATH_MAX, "%s", path) >= PATH_MAX)
		return -ENAMETOOLONG;
	for (int i = 0; i < MAX_SYMLINKS; i++) {
		char link[PATH_MAX];
		ssize_t length = readlink(target, link, sizeof link);

		if (length <= 0)
			return 0;

		int kept = link[0] == '/' ? 0 : (int)(basename(target) - target);
		if (kept + length >= PATH_MAX)
			return -ENAMETOOLONG;
		*(char *)mempcpy(target + kept, link, (size_t)length) = '\0';
	}
	return -ELOOP;
}

/* `old` describes the file that is replaced, if there is one. */
static int write_by_rename(const char *path, const struct stat *old, const struct buffer *content)
{
	char target[PATH_MAX];
	int error = follow_links(path, target);

	if (error)
		return error;

	AUTO_FREE char *draft = file_draft_path(target);
	int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old ? 0600 : 0666);
	if (fd < 0)
		return -errno;
	if (old)
		fchmod(fd, old->st_mode & ACCESSPERMS);
	return file_commit_draft(AT_FDCWD, draft, target, write_and_close(fd, content));
}

int replace_file(const char *path, const struct buffer *content)
{
	struct stat old;

	if (stat(path, &old) < 0)
		return errno == ENOENT ? write_by_rename(path, NULL, content) : -errno;
	if (!S_ISREG(old.st_mode))
		return write_in_place(path, content);

	/* The rename fails for a mount point, or in a folder that we may not write to. */
	int error = write_by_rename(path, &old, content);
	if (error == -EBUSY || error == -EACCES || error == -EPERM || error == -EROFS)
		return write_in_place(path, content);
	return error;
}
