/* Has jemalloc dump its profile, and puts that in the ring. For the helper thread. */
#ifndef COLLECTOR_MEMORY_DUMP_H
#define COLLECTOR_MEMORY_DUMP_H

#include "shm/ring/memory_layout.h"

/* For each new ring, while there is no helper thread. */
void dump_begin_ring(void);
/* After a failure the last dump still stands. */
bool dump_publish(struct memory_section *section);

#endif
