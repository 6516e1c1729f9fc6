#include "exporter/source/rings/checkpoint.h"
#include "exporter/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

#define DRAFT_NAME CHECKPOINT_NAME ".new"
#define MAX_FILE_BYTES ((off_t)1 << 30)

/* Followed for each ring by its name, a NUL, its struct host_totals and its cursors. */
struct file_header {
	char magic[8];
	uint64_t hash;
	struct checkpoint_summary summary;
};

bool checkpoint_summary_has_weight(const struct checkpoint_summary *summary)
{
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
		if (summary->weights[type])
			return true;
	return false;
}

void checkpoint_fini(struct checkpoint *checkpoint)
{
	free(checkpoint->rings);
	*checkpoint = (struct checkpoint){0};
}

static void append(struct checkpoint *checkpoint, const void *bytes, size_t size)
{
	if (size == 0)
		return;
	checkpoint->rings = memory_reserve(checkpoint->rings, &checkpoint->capacity,
					   checkpoint->size + size, 1);
	memcpy(checkpoint->rings + checkpoint->size, bytes, size);
	checkpoint->size += size;
}

void checkpoint_add(struct checkpoint *checkpoint, const char *name,
		    const struct host_progress *progress)
{
	append(checkpoint, name, strlen(name) + 1);
	append(checkpoint, &progress->totals, sizeof progress->totals);
	append(checkpoint, progress->cursors, progress->totals.lanes * sizeof *progress->cursors);
}

bool checkpoint_next(const struct checkpoint *checkpoint, size_t *offset, const char **name,
		     struct host_progress *progress)
{
	if (*offset >= checkpoint->size)
		return false;
	*name = (const char *)checkpoint->rings + *offset;

	size_t totals_off = *offset + strnlen(*name, checkpoint->size - *offset) + 1;
	size_t cursors_off = totals_off + sizeof progress->totals;
	if (cursors_off > checkpoint->size)
		return false;
	memcpy(&progress->totals, checkpoint->rings + totals_off, sizeof progress->totals);

	size_t cursor_bytes = progress->totals.lanes * sizeof *progress->cursors;
	if (cursor_bytes > checkpoint->size - cursors_off)
		return false;
	progress->cursors = memory_zeroed(1, cursor_bytes);
	memcpy(progress->cursors, checkpoint->rings + cursors_off, cursor_bytes);
	*offset = cursors_off + cursor_bytes;
	return true;
}

static uint64_t hash_of(const struct checkpoint *checkpoint)
{
	return XXH3_64bits_withSeed(checkpoint->rings, checkpoint->size,
				    XXH3_64bits(&checkpoint->summary, sizeof checkpoint->summary));
}

static int create(int folder_fd, const char *name)
{
	unlinkat(folder_fd, name, 0);

	int fd = openat(folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return fd < 0 ? -errno : fd;
}

static int write_draft(const struct checkpoint *checkpoint, int folder_fd)
{
	struct file_header header = {CHECKPOINT_MAGIC, hash_of(checkpoint), checkpoint->summary};
	struct iovec parts[] = {{&header, sizeof header}, {checkpoint->rings, checkpoint->size}};
	int fd = create(folder_fd, DRAFT_NAME);

	if (fd < 0)
		return fd;
	ssize_t written = writev(fd, parts, 2);
	int result = written < 0 ? -errno : 0;
	close(fd);
	return result == 0 && (size_t)written < sizeof header + checkpoint->size ? -ENOSPC : result;
}

int checkpoint_save(const struct checkpoint *checkpoint, int folder_fd)
{
	int result = write_draft(checkpoint, folder_fd);

	if (result == 0 && renameat(folder_fd, DRAFT_NAME, folder_fd, CHECKPOINT_NAME) < 0)
		result = -errno;
	if (result < 0) {
		unlinkat(folder_fd, DRAFT_NAME, 0);
		/* An empty file needs no space. */
		int fd = openat(folder_fd, CHECKPOINT_NAME,
				O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
				0600);
		if (fd >= 0)
			close(fd);
	}
	return result;
}

int checkpoint_load(struct checkpoint *checkpoint, int folder_fd)
{
	struct file_header header;
	struct stat file;
	int fd = file_open_regular(folder_fd, CHECKPOINT_NAME, O_NOFOLLOW, &file);
	int result = -EBADMSG;

	*checkpoint = (struct checkpoint){0};
	if (fd < 0)
		return fd;
	if (file.st_size >= (off_t)sizeof header && file.st_size <= MAX_FILE_BYTES) {
		checkpoint->size = checkpoint->capacity = (size_t)file.st_size - sizeof header;
		checkpoint->rings = memory_zeroed(checkpoint->size, 1);

		struct iovec parts[] = {{&header, sizeof header},
					{checkpoint->rings, checkpoint->size}};
		if (readv(fd, parts, 2) == file.st_size) {
			checkpoint->summary = header.summary;
			if (memcmp(header.magic, CHECKPOINT_MAGIC, sizeof header.magic) == 0 &&
			    header.hash == hash_of(checkpoint))
				result = 0;
		}
	}
	close(fd);
	if (result < 0)
		checkpoint_fini(checkpoint);
	return result;
}
