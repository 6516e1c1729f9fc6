/* The files that this process offers an exporter that can't see them: the modules that it has
 * mapped, and its perf map. Raw system calls and a small stack. */
#ifndef COLLECTOR_CONTROL_MODULE_FILES_H
#define COLLECTOR_CONTROL_MODULE_FILES_H

#include "shm/ring/layout.h"

#include <stdbool.h>

/* The helper thread. Opens the modules that are new, so that they outlive their names. */
void module_files_open_new(void);
/* The helper thread. Enters libraries in the module table before any sample has met them. */
void module_files_scan_libraries(void);
/* The helper thread, or a forked child. */
void module_files_close(void);

/* Any thread. Whether the library at `path` has no name or is new, as one is that was unpacked only
 * to be loaded and deleted. False when that was said of the same file before. */
bool module_files_is_temporary_library(const char *path);
/* Any thread. Sends it, and never waits. */
void module_files_send_library(int socket_fd, const uint8_t id[SEGMENT_ID_BYTES], const char *path);

/* The perf map, and the modules from one number on. */
struct file_transfer {
	uint32_t next_number;
	bool uses_open_files; /* for the helper thread alone; other threads open the files afresh */
	bool has_begun;
};

/* Sends the next files in one message, and never waits. Returns whether there are more, or -errno.
 */
int module_files_send(int socket_fd, const uint8_t id[SEGMENT_ID_BYTES],
		      struct file_transfer *transfer, uint32_t most_files);

#endif
