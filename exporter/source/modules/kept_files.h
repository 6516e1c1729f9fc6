/* Copies of libraries that were replaced while a host had them mapped. A sidecar leaves them in its
 * folder for the next sidecar. An upgrade replaces libraries and then restarts the sidecar, and a
 * host without the helper thread can't pass the old files again. */
#ifndef EXPORTER_SOURCE_MODULES_KEPT_FILES_H
#define EXPORTER_SOURCE_MODULES_KEPT_FILES_H

#include <stdint.h>

/* A mapped file, as /proc shows it. */
struct mapped_file_key {
	uint64_t device;
	uint64_t inode;
	uint64_t uid; /* whose rights it was opened with */
};

/* For these functions, nobody else may be able to write to the folder. */
void kept_files_clear(int folder_fd);
/* Does nothing for a file that still has a name, or that has no build id to check it by. */
void kept_files_add(int folder_fd, const struct mapped_file_key *key, int fd, const char *path);
/* Opens the copy and removes its name. Negative when there is none. */
int kept_files_take(int folder_fd, const struct mapped_file_key *key);

#endif
