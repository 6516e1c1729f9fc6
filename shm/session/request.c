#include "shm/session/request.h"

#include "shm/base/clock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LONGEST_PAUSE_NS (10 * NS_PER_MS)

static const char *const prefixes[] = {
	[REQUEST_FLUSH] = "request-flush-",
	[REQUEST_RELEASE] = "request-release-",
	[REQUEST_FINISH] = "request-finish-",
};

/* 0 for a name that is not a request's. */
static enum session_request_kind kind_of(const char *name)
{
	for (enum session_request_kind kind = REQUEST_FLUSH; kind <= REQUEST_FINISH; kind++)
		if (strncmp(name, prefixes[kind], strlen(prefixes[kind])) == 0 &&
		    strlen(name) == strlen(prefixes[kind]) + SESSION_ID_DIGITS)
			return kind;
	return 0;
}

/* Other users can write to root's sessions. With a hard link, one of them could get the answer
 * written into a file of root's. */
static bool made_by_owner(int folder, const char *name)
{
	struct stat folder_status;
	struct stat status;

	return fstat(folder, &folder_status) == 0 &&
	       fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	       S_ISREG(status.st_mode) && status.st_nlink == 1 &&
	       status.st_uid == folder_status.st_uid;
}

int session_request_list(const char *folder, struct session_pending *requests, size_t capacity)
{
	DIR *listing = opendir(folder);
	size_t count = 0;

	if (!listing)
		return -errno;
	for (struct dirent *entry; count < capacity && (entry = readdir(listing));) {
		enum session_request_kind kind = kind_of(entry->d_name);

		if (!kind || !made_by_owner(dirfd(listing), entry->d_name))
			continue;
		requests[count].kind = kind;
		memcpy(requests[count++].name, entry->d_name, strlen(entry->d_name) + 1);
	}
	closedir(listing);
	return (int)count;
}

void session_request_answer(const char *folder, const struct session_pending *request,
			    const char *failure)
{
	char path[PATH_MAX];

	snprintf(path, sizeof path, "%s/%s", folder, request->name);
	int fd = open(path, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd >= 0) {
		/* If there is no room for the text, a nonzero size still signals the failure. */
		if (failure && write(fd, failure, strlen(failure)) <= 0)
			while (ftruncate(fd, 1) < 0 && errno == EINTR)
				;
		close(fd);
	}
	unlink(path);
}

int session_request_send(const char *folder, enum session_request_kind kind, struct error *error)
{
	char id[SESSION_ID_DIGITS + 1];
	char path[PATH_MAX];
	struct stat status;

	if (stat(folder, &status) == 0 && status.st_uid != geteuid())
		return error_set(error, -EPERM,
				 "can't ask the exporter: it was started as another user");
	int result = session_random_id(id);
	if (result == 0) {
		snprintf(path, sizeof path, "%s/%s%s", folder, prefixes[kind], id);
		int fd = open(path, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		if (fd >= 0) {
			fchmod(fd, 0600); /* whatever the umask */
			return fd;
		}
		result = -errno;
	}
	return error_set(error, result, "can't ask the exporter: %s", strerror(-result));
}

int session_request_poll(int request_fd, struct error *error)
{
	char words[sizeof error->text] = "";
	struct stat status;

	if (fstat(request_fd, &status) < 0)
		return error_set(error, -EIO, "lost the exporter's answer: %s", strerror(errno));
	if (status.st_nlink > 0)
		return -EINPROGRESS;
	if (status.st_size == 0)
		return 0;
	bool has_words = pread(request_fd, words, sizeof words - 1, 0) > 0 && *words;
	return error_set(error, -EIO, "%s",
			 has_words ? words : "the exporter could not deliver everything");
}

int session_request(const char *folder, enum session_request_kind kind, uint64_t timeout_ns,
		    struct error *error)
{
	uint64_t start_ns = clock_ns_by_syscall(CLOCK_MONOTONIC);
	struct timespec pause = {.tv_nsec = NS_PER_MS / 4};
	int fd = session_request_send(folder, kind, error);
	int result;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	while ((result = session_request_poll(fd, error)) == -EINPROGRESS &&
	       clock_ns_by_syscall(CLOCK_MONOTONIC) - start_ns < timeout_ns) {
		nanosleep(&pause, NULL);
		if ((uint64_t)pause.tv_nsec < LONGEST_PAUSE_NS)
			pause.tv_nsec *= 2;
	}
	close(fd);
	/* The request stays, for an exporter that is only late. */
	if (result == -EINPROGRESS)
		return error_set(error, -ETIMEDOUT, "the exporter did not answer within %llu ms",
				 (unsigned long long)(timeout_ns / NS_PER_MS));
	return result;
}
