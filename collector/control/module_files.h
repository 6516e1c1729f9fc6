/* Opens this process's module files and its perf map, and sends their descriptors to an exporter
 * that can't open them itself. Uses raw system calls and little stack. */
#ifndef COLLECTOR_CONTROL_MODULE_FILES_H
#define COLLECTOR_CONTROL_MODULE_FILES_H

#include "shm/ring/layout.h"

#include <stdbool.h>

/* The helper thread. Opens the files of new modules, so that they stay readable if they are
 * deleted. */
void module_files_open_new(void);
/* The helper thread. Adds libraries to the module table before any sample has passed through
 * them. */
void module_files_scan_libraries(void);
/* The helper thread, or a forked child. */
void module_files_close(void);

/* Any thread. Whether the library at `path` is unlinked or newly created, like one that was
 * unpacked only to be loaded and deleted. False if it has already returned true for this file. */
bool module_files_is_temporary_library(const char *path);
/* Any thread. Sends that library, and never waits. */
void module_files_send_library(int socket_fd, const uint8_t id[SEGMENT_ID_BYTES], const char *path);

/* Progress in sending the perf map, and then the modules from `next_number` on. */
struct file_transfer {
	uint32_t next_number;
	bool uses_open_files; /* only on the helper thread; others open the files again */
	bool has_begun;
};

/* Sends the next files in one message, and never waits. Returns whether there are more, or -errno.
 */
int module_files_send(int socket_fd, const uint8_t id[SEGMENT_ID_BYTES],
		      struct file_transfer *transfer, uint32_t most_files);

#endif
