/* Lets hosts and an exporter that run as different users share a folder, through its group. Safe
 * anywhere. */
#ifndef SHM_BASE_FOLDER_GROUP_H
#define SHM_BASE_FOLDER_GROUP_H

#include "shm/base/raw_syscall.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Whether files in the folder should be shared with its group: it is setgid, or only its owner and
 * group can write to it. The group of a world-writable folder such as /tmp means nothing. */
static inline bool folder_is_shared(const struct stat *folder)
{
	return folder->st_mode & S_ISGID || (folder->st_mode & (S_IWGRP | S_IWOTH)) == S_IWGRP;
}

/* Whether only `user` can write to the folder. Whoever puts a file there then has that user's
 * rights already. */
static inline bool folder_is_private(const struct stat *folder, uid_t user)
{
	return folder->st_uid == user && !(folder->st_mode & (S_IWGRP | S_IWOTH));
}

/* Gives the new file `fd` its folder's group. Returns false if the file should stay private to its
 * owner. */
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

/* Ordinary threads. Makes the folder and any missing parents. They copy the mode of the folder that
 * they are made in if that is setgid, and are private otherwise. */
int folder_make(const char *path);

#endif
