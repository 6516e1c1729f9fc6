/*
 * Attributes that place the code and data of the sampling path together in memory.
 *
 * Between two samples they drop out of the CPU's caches and its TLB, and fetching them again takes
 * longer than the work itself. So the fewer pages they span, the better.
 */
#ifndef SHM_BASE_HOT_PATH_H
#define SHM_BASE_HOT_PATH_H

#define CACHE_LINE_BYTES 64

#define HOT_CODE __attribute__((section("ringprof_hot_code")))
#define HOT_DATA __attribute__((section("ringprof_hot_data")))
/* Page-aligns whatever the linker puts first in either section. */
#define HOT_FIRST __attribute__((aligned(4096)))

#endif
