/* Reports changes to the files in a folder. It uses inotify, or where that is denied or used up, a
 * timer. */
#ifndef EXPORTER_SOURCE_RINGS_FOLDER_WATCH_H
#define EXPORTER_SOURCE_RINGS_FOLDER_WATCH_H

#include <stdbool.h>
#include <stdint.h>

struct folder_watch {
	int fd;          /* readable after a change; -1 without inotify */
	uint64_t due_ns; /* CLOCK_MONOTONIC: when to read, even if `fd` is not readable */
	const char *sentinel;
	bool was_moved; /* the folder itself */
};

/* The file `name` has appeared, or its writer has closed it. NULL: anything may have changed. */
typedef void folder_watch_callback(void *context, const char *name);

/* `sentinel`, which is borrowed, names a file that is deleted only when the folder is. */
void folder_watch_init(struct folder_watch *watch, const char *path, const char *sentinel);
void folder_watch_fini(struct folder_watch *watch);
/* Never waits. */
void folder_watch_read(struct folder_watch *watch, folder_watch_callback *callback, void *context);

#endif
