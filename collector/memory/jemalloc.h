/* Controls the host's jemalloc through its mallctl function. Ordinary threads only. */
#ifndef COLLECTOR_MEMORY_JEMALLOC_H
#define COLLECTOR_MEMORY_JEMALLOC_H

#include "collector/ringprof.h"
#include "shm/ring/memory_layout.h"

/* Uses this mallctl, unless the host registers one with ringprof_jemalloc_register(), before or
 * after. */
void jemalloc_adopt(ringprof_mallctl *found);
/* NULL when the host has no jemalloc. Of the functions below, only jemalloc_check() may be called
 * then. */
ringprof_mallctl *jemalloc_control(void);

void jemalloc_read_figures(struct memory_figures *figures);

/* Returns JEMALLOC_PROFILING, or the reason why jemalloc can't profile. */
enum jemalloc_state jemalloc_check(void);
bool jemalloc_accumulates(void);
uint64_t jemalloc_interval_bytes(void);
/* Discards all samples, live ones too, and sets the interval to the nearest power of two. */
void jemalloc_reset(uint64_t interval_bytes);
/* Returns whether profiling was active before. */
bool jemalloc_set_active(bool is_active);
bool jemalloc_dump(const char *path);

#endif
