#include "exporter/base/file.h"
#include "exporter/base/memory.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#define READ_FLAGS (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
#define LOCK_TIMEOUT_NS NS_PER_SECOND

void file_close(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

void file_close_listing(DIR *const *listing)
{
	if (*listing)
		closedir(*listing);
}

int file_duplicate(int fd)
{
	return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

bool file_is_same(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

int file_open_regular(int folder_fd, const char *path, int flags, struct stat *file)
{
	AUTO_CLOSE int path_fd = openat(folder_fd, path, O_PATH | O_CLOEXEC | flags);
	struct stat opened;
	char link[64];

	if (path_fd < 0)
		return -errno;
	if (fstat(path_fd, file) < 0 || !S_ISREG(file->st_mode))
		return -EILSEQ;
	snprintf(link, sizeof link, "/proc/self/fd/%d", path_fd);

	int fd = open(link, READ_FLAGS);
	if (fd < 0 && errno == ENOENT) /* no /proc */
		fd = openat(folder_fd, path, READ_FLAGS | flags);
	if (fd < 0)
		return -errno;
	if (fstat(fd, &opened) == 0 && file_is_same(&opened, file))
		return fd;
	close(fd);
	return -ESTALE;
}

int file_open_private_folder(int parent_fd, const char *name)
{
	struct stat status;

	if (mkdirat(parent_fd, name, 0700) < 0 && errno != EEXIST)
		return -errno;

	int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (fstat(fd, &status) == 0 && status.st_uid == geteuid() && fchmod(fd, 0700) == 0)
		return fd;
	close(fd);
	return -EPERM;
}

int file_lock(int folder_fd, const char *name, int access)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + LOCK_TIMEOUT_NS;
	int fd = openat(folder_fd, name, access | O_CREAT | O_NOFOLLOW | READ_FLAGS, 0600);

	if (fd < 0)
		return -errno;
	fchmod(fd, 0600); /* whatever the umask */
	while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
		int error = errno;

		if (error != EWOULDBLOCK || clock_ns(CLOCK_MONOTONIC) > deadline_ns) {
			close(fd);
			return -error;
		}
		nanosleep(&(struct timespec){.tv_nsec = 10 * NS_PER_MS}, NULL);
	}
	return fd;
}

int whole_read(int fd, void *bytes, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t step = pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));

		if (step <= 0)
			return step < 0 ? -errno : -EBADMSG;
		done += (size_t)step;
	}
	return 0;
}

int whole_write(int fd, const void *bytes, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t step =
			pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done));

		if (step <= 0)
			return step < 0 ? -errno : -ENOSPC;
		done += (size_t)step;
	}
	return 0;
}

int whole_append(int fd, const struct buffer *bytes)
{
	for (size_t done = 0; done < bytes->size;) {
		ssize_t step = write(fd, bytes->bytes + done, bytes->size - done);

		if (step < 0 && errno != EINTR)
			return -errno;
		done += (size_t)MAX(step, 0);
	}
	return 0;
}

int file_read(int folder_fd, const char *name, int flags, off_t max_bytes, struct buffer *out)
{
	struct stat file = {0};
	AUTO_CLOSE int fd = file_open_regular(folder_fd, name, flags, &file);

	if (fd < 0)
		return fd;
	if (file.st_size > max_bytes)
		return -EFBIG;
	return whole_read(fd, buffer_extend(out, (size_t)file.st_size), (size_t)file.st_size, 0);
}

char *file_draft_path(const char *path)
{
	return memory_format("%.*s.ringprof-%d-%" PRIx64, (int)(basename(path) - path), path,
			     gettid(), clock_ns(CLOCK_REALTIME));
}

int file_commit_draft(int folder_fd, const char *draft, const char *name, int result)
{
	if (result == 0 && renameat(folder_fd, draft, folder_fd, name) < 0)
		result = -errno;
	if (result < 0)
		unlinkat(folder_fd, draft, 0);
	return result;
}

int file_replace_open(int folder_fd, const char *draft, const char *name,
		      const struct buffer *content, int *fd)
{
	int new_fd =
		openat(folder_fd, draft, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (new_fd < 0)
		return -errno;
	fchmod(new_fd, 0600);

	int result = file_commit_draft(folder_fd, draft, name,
				       whole_write(new_fd, content->bytes, content->size, 0));
	if (result < 0) {
		close(new_fd);
		return result;
	}
	file_close(fd);
	*fd = new_fd;
	return 0;
}

void file_fill_closed_streams(int flags)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR | flags);
	while (fd >= 0 && fd <= STDERR_FILENO);
	file_close(&fd);
}

void file_raise_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}
