/* Reads the statistics of glibc's allocator, by malloc_info. Ordinary threads, one at a time. */
#ifndef COLLECTOR_MEMORY_GLIBC_HEAP_H
#define COLLECTOR_MEMORY_GLIBC_HEAP_H

#include "shm/memory/reading.h"

/* Allocates, and enters the loader. False when this is not glibc. */
bool glibc_heap_prepare(void);
/* Allocates nothing. glibc walks each arena's free blocks for this, and holds the arena's lock
 * meanwhile. */
void glibc_heap_read_figures(struct memory_figures *figures);

#endif
