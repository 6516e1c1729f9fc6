/* Reads the memory section of the ring that is open as `fd`. Trusts none of its bytes. */
#ifndef SHM_RING_MEMORY_READER_H
#define SHM_RING_MEMORY_READER_H

#include "shm/ring/memory_layout.h"

/* A private copy. All zeros when the ring has no such section. */
struct memory_copy {
	uint64_t offset;
	struct memory_section section;
};

void memory_copy_read(int fd, struct memory_copy *copy);
/* The newest whole reading. NULL when there is none. */
const struct reading_slot *memory_copy_reading(const struct memory_copy *copy);
/* The newest whole dump with a serial above `after`; *bytes is then for free(). -ENOENT. */
int memory_copy_dump(int fd, const struct memory_copy *copy, uint64_t after, struct dump_slot *slot,
		     void **bytes);

#endif
