/* Finds out which allocator the host uses, and reads its statistics. Ordinary threads only. */
#ifndef COLLECTOR_MEMORY_ALLOCATOR_H
#define COLLECTOR_MEMORY_ALLOCATOR_H

#include "shm/memory/reading.h"

/* Allocates, and enters the loader. Only the first call does anything. */
void allocator_find(void);
enum allocator_kind allocator_kind(void);
void allocator_read_figures(struct memory_figures *figures);

#endif
