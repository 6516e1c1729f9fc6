/* Asks jemalloc to dump its heap profile, and copies the dump into the ring. Helper thread only. */
#ifndef COLLECTOR_MEMORY_DUMP_H
#define COLLECTOR_MEMORY_DUMP_H

#include "shm/ring/memory_layout.h"

/* For each new ring, while there is no helper thread. */
void dump_begin_ring(void);
/* Returns false on failure. The previous dump then stays valid. */
bool dump_publish(struct memory_section *section);

#endif
