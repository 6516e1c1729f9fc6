#include "exporter/service/served_folder.h"
#include "exporter/base/file.h"
#include "shm/base/folder_group.h"
#include "shm/session/session.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

int served_folder_open(struct served_folder *folder, const char *path)
{
	*folder = (struct served_folder){.path = path, .fd = session_hold(path)};
	folder->lock_fd = folder->fd < 0 ? folder->fd
					 : file_lock(folder->fd, SERVED_FOLDER_LOCK_NAME, O_RDONLY);
	if (folder->lock_fd < 0)
		return folder->lock_fd;
	fstatat(folder->fd, "..", &folder->parent_status, 0);
	return fstat(folder->fd, &folder->status) < 0 ? -errno : 0;
}

bool served_folder_is_intact(const struct served_folder *folder)
{
	char path[PATH_MAX + sizeof SERVED_FOLDER_LOCK_NAME];
	struct stat held, named;

	snprintf(path, sizeof path, "%s/" SERVED_FOLDER_LOCK_NAME, folder->path);
	if (stat(path, &named) < 0)
		return errno != ENOENT && errno != ENOTDIR;
	return fstat(folder->lock_fd, &held) < 0 || file_is_same(&held, &named);
}

/* Returns a descriptor of the folder. Its name was free for anyone to take, so one that is already
 * there must be as trustworthy as the old one. */
static int make_like(const char *path, const struct stat *old)
{
	bool is_new = mkdir(path, 0700) == 0;
	struct stat found;

	if (!is_new && errno != EEXIST)
		return -errno;

	int fd = open(path, FOLDER_FLAGS);
	if (fd < 0)
		return -errno;

	bool is_usable =
		fstat(fd, &found) == 0 && found.st_uid == (is_new ? geteuid() : old->st_uid);
	if (is_usable && is_new)
		is_usable =
			(found.st_gid == old->st_gid || fchown(fd, (uid_t)-1, old->st_gid) == 0 ||
			 !(old->st_mode & S_IRWXG)) &&
			fchmod(fd, old->st_mode & ALLPERMS) == 0;
	else if (is_usable && folder_is_private(old, old->st_uid))
		is_usable = folder_is_private(&found, old->st_uid);
	if (is_usable)
		return fd;
	close(fd);
	return -EPERM;
}

/* A session lies in a folder of ours, which is removed with it. */
static int restore_parent(const struct served_folder *folder)
{
	char path[PATH_MAX];

	if (folder->parent_status.st_uid != geteuid())
		return 0;
	snprintf(path, sizeof path, "%s", folder->path);

	int fd = make_like(dirname(path), &folder->parent_status);
	return fd < 0 ? fd : close(fd);
}

int served_folder_restore(struct served_folder *folder)
{
	int result = restore_parent(folder);
	AUTO_CLOSE int fd = result < 0 ? result : make_like(folder->path, &folder->status);

	if (fd < 0)
		return fd;
	/* As session_hold does, so that no other run's sweep takes it for a dead session. */
	flock(fd, LOCK_SH);

	int lock_fd = file_lock(fd, SERVED_FOLDER_LOCK_NAME, O_RDONLY);
	if (lock_fd < 0)
		return lock_fd;
	dup3(fd, folder->fd, O_CLOEXEC);
	close(folder->lock_fd);
	folder->lock_fd = lock_fd;
	return 0;
}

const char *served_folder_error_text(int error)
{
	return error == -EWOULDBLOCK ? "another exporter already does" : strerror(-error);
}
