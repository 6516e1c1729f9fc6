/* The host's jemalloc, reached through its mallctl. */
#ifndef COLLECTOR_MEMORY_JEMALLOC_H
#define COLLECTOR_MEMORY_JEMALLOC_H

#include "collector/ringprof.h"

/* Any thread. NULL when the host has none. */
ringprof_mallctl *jemalloc_control(void);

#endif
