/* How hosts and an exporter of different users share a folder: through its group. Safe anywhere. */
#ifndef SHM_BASE_FOLDER_GROUP_H
#define SHM_BASE_FOLDER_GROUP_H

#include "shm/base/raw_syscall.h"

#include <fcntl.h>
#include <sys/stat.h>

/* A folder that anyone may write to, such as /tmp, says nothing of its group unless it is setgid.
 */
static inline bool folder_is_shared(const struct stat *folder)
{
	return folder->st_mode & S_ISGID || (folder->st_mode & (S_IWGRP | S_IWOTH)) == S_IWGRP;
}

/* Whoever can write to such a folder has its user's rights already. */
static inline bool folder_is_private(const struct stat *folder, uid_t user)
{
	return folder->st_uid == user && !(folder->st_mode & (S_IWGRP | S_IWOTH));
}

/* Gives a new file, open as `fd`, its folder's group. False when it should stay its owner's alone.
 */
static inline bool folder_share_file(const char *folder, int fd)
{
	struct stat parent = {0};
	struct stat file = {0};

	if (raw_syscall(SYS_newfstatat, AT_FDCWD, folder, &parent, 0) < 0 ||
	    !folder_is_shared(&parent) ||
	    raw_syscall(SYS_newfstatat, fd, "", &file, AT_EMPTY_PATH) < 0)
		return false;
	return file.st_gid == parent.st_gid ||
	       raw_syscall(SYS_fchownat, fd, "", -1, parent.st_gid, AT_EMPTY_PATH) == 0;
}

/* Ordinary threads. Makes the folder and any above it that are missing: shared if the one that
 * they are made in is, and otherwise private. */
int folder_make(const char *path);

#endif
