/* Locks the folder of rings for one exporter, since two would each send every sample. Makes it
 * again after someone has removed it, as logind does at logout. */
#ifndef EXPORTER_SERVICE_SERVED_FOLDER_H
#define EXPORTER_SERVICE_SERVED_FOLDER_H

#include <stdbool.h>
#include <sys/stat.h>

#define SERVED_FOLDER_LOCK_NAME "exporter.lock"

struct served_folder {
	const char *path; /* absolute; borrowed */
	int fd;           /* keeps its number when the folder is made again */
	int lock_fd;
	struct stat status; /* as it was found */
	struct stat parent_status;
};

/* Both descriptors last as long as the process. -EWOULDBLOCK when another exporter serves it. */
int served_folder_open(struct served_folder *folder, const char *path);
/* Whether the path still leads to our folder, with our lock in it. */
bool served_folder_is_intact(const struct served_folder *folder);
/* Makes the folder as it was, or adopts the one that a host has made meanwhile. -EPERM if what is
 * there now is another user's, or no longer private. */
int served_folder_restore(struct served_folder *folder);
/* Words for an error that a function here returned. */
const char *served_folder_error_text(int error);

#endif
