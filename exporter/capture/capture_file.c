#include "exporter/capture/capture_file.h"
#include "exporter/base/file.h"
#include "exporter/base/memory.h"
#include "exporter/capture/chunk.h"
#include "shm/settings/output_format.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

struct capture_file {
	_Atomic uint32_t references;
	_Atomic uint64_t bytes;
	pthread_mutex_t lock;
	int fd;
	bool is_regular;
	bool was_truncated;
};

/* Where to append: before a last chunk that its writer did not live to finish. */
static uint64_t find_end(int fd, uint64_t file_bytes)
{
	struct chunk_header header;
	uint64_t offset = 0;

	while (pread(fd, &header, sizeof header, (off_t)offset) == sizeof header) {
		if (chunk_check_header(&header) < 0)
			return file_bytes; /* damage, which readers get past */
		if (offset + sizeof header + header.packed_bytes > file_bytes)
			break;
		offset += sizeof header + header.packed_bytes;
	}
	return offset;
}

static int keep_or_empty(int fd, uint64_t recording, enum capture_reuse reuse, uint64_t *bytes)
{
	struct chunk_header header = {0};

	if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return -EWOULDBLOCK;
	if (pread(fd, &header, sizeof header, 0) < 0)
		return -errno;

	int kind = chunk_check_header(&header);
	if (reuse == CAPTURE_CONTINUE_ANY && *bytes &&
	    (kind == -EILSEQ || kind == -EPROTONOSUPPORT))
		return kind;
	if (reuse == CAPTURE_CONTINUE_ANY || (kind == 0 && header.dictionary == recording))
		*bytes = find_end(fd, *bytes);
	else
		*bytes = 0;
	return ftruncate(fd, (off_t)*bytes) < 0 ? -errno : 0;
}

static int begin(int fd, uint64_t recording, enum capture_reuse reuse, struct capture_file **out)
{
	struct capture_file *file = memory_zeroed(1, sizeof *file);
	struct buffer chunk = {0};
	struct stat status;
	uint64_t bytes = 0;
	int result = 0;

	file->references = 1;
	file->fd = fd;
	file->is_regular = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
	pthread_mutex_init(&file->lock, NULL);
	if (file->is_regular) {
		bytes = (uint64_t)status.st_size;
		result = keep_or_empty(fd, recording, reuse, &bytes);
	}
	file->bytes = bytes;
	if (result == 0 && fcntl(fd, F_SETFL, O_APPEND) < 0)
		result = -errno;
	if (result == 0 && bytes == 0) {
		chunk_pack((struct chunk_header){.kind = CHUNK_BEGIN, .dictionary = recording},
			   &(struct buffer){0}, &chunk);
		result = capture_file_append(file, &chunk);
		buffer_fini(&chunk);
	}
	if (result < 0)
		capture_file_release(file);
	else
		*out = file;
	return result;
}

int capture_file_open(const char *path, uint64_t recording, enum capture_reuse reuse,
		      struct capture_file **out)
{
	struct stat status;
	int access = stat(path, &status) == 0 && !S_ISREG(status.st_mode) ? O_WRONLY : O_RDWR;
	/* Without waiting, so that a FIFO with no reader is an error and not a hang. */
	int fd = open(path, access | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);

	return fd < 0 ? -errno : begin(fd, recording, reuse, out);
}

int capture_file_from_fd(int fd, struct capture_file **out)
{
	return begin(fd, 0, CAPTURE_CONTINUE_OWN, out);
}

struct capture_file *capture_file_retain(struct capture_file *file)
{
	file->references++;
	return file;
}

void capture_file_release(struct capture_file *file)
{
	if (!file || --file->references)
		return;
	close(file->fd);
	pthread_mutex_destroy(&file->lock);
	free(file);
}

const char *capture_file_error_text(int error)
{
	switch (error) {
	case -EWOULDBLOCK:
		return "another exporter is writing it";
	case -EILSEQ:
		return "it exists, and is not a capture";
	case -EPROTONOSUPPORT:
		return "it was begun by a newer release of ringprof";
	default:
		return strerror(-error);
	}
}

/* With the lock held. */
static bool notice_truncation(struct capture_file *file)
{
	struct stat status;

	if (file->is_regular && fstat(file->fd, &status) == 0 &&
	    (uint64_t)status.st_size < file->bytes)
		file->was_truncated = true;
	return file->was_truncated;
}

const char *capture_file_check(struct capture_file *file, const char *path)
{
	struct stat held, named;
	const char *fate = NULL;

	if (!file->is_regular || fstat(file->fd, &held) < 0)
		return NULL;
	pthread_mutex_lock(&file->lock);
	if (stat(path, &named) < 0 ? errno == ENOENT || errno == ENOTDIR
				   : !file_is_same(&held, &named))
		fate = held.st_nlink ? "moved" : "deleted";
	else if (notice_truncation(file))
		fate = "truncated";
	pthread_mutex_unlock(&file->lock);
	if (fate)
		flock(file->fd, LOCK_UN);
	return fate;
}

int capture_file_append(struct capture_file *file, const struct buffer *chunks)
{
	AUTO_LOCK(&file->lock);
	if (notice_truncation(file))
		return 0;

	int result = whole_append(file->fd, chunks);
	if (file->is_regular && result == 0)
		file->bytes += chunks->size;
	else if (file->is_regular && ftruncate(file->fd, (off_t)file->bytes) < 0)
		result = -errno;
	return result;
}

uint64_t capture_file_bytes(const struct capture_file *file)
{
	return file->bytes;
}

static int numbered(const char *path, uint32_t number, char out[PATH_MAX])
{
	int stem = (int)(strlen(path) - strlen(CAPTURE_SUFFIX));
	int size = number ? snprintf(out, PATH_MAX, "%.*s.%u%s", stem, path, number, path + stem)
			  : snprintf(out, PATH_MAX, "%s", path);

	return size < PATH_MAX ? 0 : -ENAMETOOLONG;
}

int capture_file_rotate(const char *path, uint32_t kept)
{
	char older[PATH_MAX];
	char newer[PATH_MAX];

	for (uint32_t number = kept - 1; number > 0; number--) {
		if (numbered(path, number, older) < 0 || numbered(path, number - 1, newer) < 0)
			return -ENAMETOOLONG;
		if (rename(newer, older) < 0 && errno != ENOENT)
			return -errno;
	}
	return 0;
}
