#include "exporter/output/files/replace.h"
#include "exporter/base/memory.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_SYMLINKS 40

/* Closes `fd`. */
static int write_and_close(int fd, const struct buffer *content)
{
	int error = 0;

	for (size_t done = 0; done < content->size && !error;) {
		ssize_t written = write(fd, content->bytes + done, content->size - done);

		if (written >= 0)
			done += (size_t)written;
		else if (errno != EINTR)
			error = -errno;
	}
	if (close(fd) < 0 && !error)
		error = -errno;
	return error;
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

static int folder_length(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? (int)(slash - path + 1) : 0;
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
		int kept = link[0] == '/' ? 0 : folder_length(target);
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
	char *temporary;
	int error = follow_links(path, target);

	if (error)
		return error;
	if (asprintf(&temporary, "%.*s.ringprof-%d-%" PRIx64, folder_length(target), target,
		     gettid(), clock_ns(CLOCK_REALTIME)) < 0)
		memory_exhausted();

	int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old ? 0600 : 0666);
	if (fd < 0) {
		error = -errno;
	} else {
		if (old)
			fchmod(fd, old->st_mode & ACCESSPERMS);
		error = write_and_close(fd, content);
		if (!error && rename(temporary, target) < 0)
			error = -errno;
		if (error)
			unlink(temporary);
	}
	free(temporary);
	return error;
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
