/* Opens files that a host names, but only those that the host's own user may read. */
#ifndef EXPORTER_SOURCE_PROC_FILE_ACCESS_H
#define EXPORTER_SOURCE_PROC_FILE_ACCESS_H

#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

/* The owner of a ring. */
struct file_user {
	uid_t uid;
	gid_t gid;
};

/* Whether the user may be shown whatever we can read: it is ourselves, or root. */
bool file_user_is_trusted(const struct file_user *user);

/* Like file_open_regular, for an absolute path under `root`, which is "" or /proc/PID/root. -EACCES
 * unless the modes of the file, and of the folders above it, let `user` read it. */
int file_open_as(const struct file_user *user, const char *root, const char *path, int flags,
		 struct stat *file);
/* The same for a link in /proc to a file that the user's own process has mapped. */
int file_open_mapped_as(const struct file_user *user, const char *link, struct stat *file);

#endif
