/* The host's jemalloc, reached through its mallctl. Ordinary threads only. */
#ifndef COLLECTOR_MEMORY_JEMALLOC_H
#define COLLECTOR_MEMORY_JEMALLOC_H

#include "collector/ringprof.h"
#include "shm/ring/memory_layout.h"

/* One that the host has registered, now or later, comes first. */
void jemalloc_adopt(ringprof_mallctl *found);
/* NULL when the host has none. The rest needs one, but for jemalloc_check. */
ringprof_mallctl *jemalloc_control(void);

void jemalloc_read_figures(struct memory_figures *figures);

/* JEMALLOC_PROFILING, or what stands in the way. */
enum jemalloc_state jemalloc_check(void);
bool jemalloc_accumulates(void);
uint64_t jemalloc_interval_bytes(void);
/* Forgets all samples, live ones too, and goes on at the power of two nearest to the interval. */
void jemalloc_reset(uint64_t interval_bytes);
/* Returns whether it was. */
bool jemalloc_set_active(bool is_active);
bool jemalloc_dump(const char *path);

#endif
