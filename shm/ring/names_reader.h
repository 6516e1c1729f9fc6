/* Reads the names of names_layout.h, by system calls: any thread may, and no size is trusted. */
#ifndef SHM_RING_NAMES_READER_H
#define SHM_RING_NAMES_READER_H

#include "shm/ring/names_layout.h"

struct reader_name {
	struct name_entry entry;
	char text[NAME_MAX_FUNCTION_BYTES + NAME_MAX_FILE_BYTES]; /* the function, then the file */
};

/* The offset of the ring's name tables, or 0. */
uint64_t names_find(int ring_fd);
/* `id` is as in a frame. -ENOENT if it is not defined yet, or has been overwritten. */
int names_read(int ring_fd, uint64_t names_off, uint32_t id, struct reader_name *name);

#endif
