#include "exporter/source/modules/kept_files.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "shm/ring/build_id.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define PREFIX "kept-"
#define NAME_BYTES 64
/* The folder is in memory, and the rings need it more. */
#define MAX_FILE_BYTES (256L << 20)
#define FREE_SPACE_DIVISOR 4

static void make_name(char name[NAME_BYTES], const struct mapped_file_key *key)
{
	snprintf(name, NAME_BYTES, PREFIX "%" PRIx64 "-%" PRIx64 "-%" PRIx64, key->uid, key->device,
		 key->inode);
}

void kept_files_clear(int folder_fd)
{
	struct dirent **entries = NULL;
	int count = scandirat(folder_fd, ".", &entries, NULL, NULL);

	for (int i = 0; i < count; i++) {
		if (strncmp(entries[i]->d_name, PREFIX, strlen(PREFIX)) == 0)
			unlinkat(folder_fd, entries[i]->d_name, 0);
		free(entries[i]);
	}
	free(entries);
}

static int copy_into(int folder_fd, const char *name, int fd, off_t size)
{
	struct statvfs space;

	if (size > MAX_FILE_BYTES)
		return -EFBIG;
	if (fstatvfs(folder_fd, &space) < 0 ||
	    (uint64_t)size > space.f_bavail * space.f_frsize / FREE_SPACE_DIVISOR)
		return -ENOSPC;

	AUTO_CLOSE int copy =
		openat(folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (copy < 0)
		return -errno;
	if (sendfile(copy, fd, &(off_t){0}, (size_t)size) == size)
		return 0;
	unlinkat(folder_fd, name, 0);
	return -EIO;
}

void kept_files_add(int folder_fd, const struct mapped_file_key *key, int fd, const char *path)
{
	uint8_t id[MODULE_BUILD_ID_BYTES];
	char name[NAME_BYTES];
	struct stat file;

	if (fstat(fd, &file) < 0 || file.st_nlink > 0 || !build_id_read(fd, id))
		return;
	make_name(name, key);

	int result = copy_into(folder_fd, name, fd, file.st_size);
	if (result < 0)
		log_message(LOG_WARNING,
			    "can't keep the old %s for the next exporter, which may not name its "
			    "frames: %s",
			    path, strerror(-result));
}

int kept_files_take(int folder_fd, const struct mapped_file_key *key)
{
	char name[NAME_BYTES];

	make_name(name, key);
	int fd = openat(folder_fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	unlinkat(folder_fd, name, 0);
	return fd;
}
