/*
 * By the time of the next sample, the last one's code and data have left the CPU's caches and its
 * TLB, and fetching them takes longer than the work. So what every sample needs lies together.
 */
#ifndef SHM_BASE_HOT_PATH_H
#define SHM_BASE_HOT_PATH_H

#define CACHE_LINE_BYTES 64

#define HOT_CODE __attribute__((section("ringprof_hot_code")))
#define HOT_DATA __attribute__((section("ringprof_hot_data")))
/* For what the linker puts first in either section. */
#define HOT_FIRST __attribute__((aligned(4096)))

#endif
