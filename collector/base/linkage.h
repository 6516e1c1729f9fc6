/* What the collector must know when it is part of another module: see collector/static/. In
 * libringprof.so none of these exists, and their addresses are NULL. */
#ifndef COLLECTOR_BASE_LINKAGE_H
#define COLLECTOR_BASE_LINKAGE_H

#include <stdbool.h>

#define LINKAGE_STATIC_ONLY __attribute__((weak, visibility("hidden")))

/* All of the collector's code. */
LINKAGE_STATIC_ONLY extern const char linkage_code_start[];
LINKAGE_STATIC_ONLY extern const char linkage_code_end[];

/* Whether libringprof.so is here too, and gets every call. Ordinary thread, before the rest. */
LINKAGE_STATIC_ONLY bool linkage_defers_to_shared(void);
/* Whether other modules' calls to libc reach our interposers. */
LINKAGE_STATIC_ONLY bool linkage_is_interposing(void);

static inline bool linkage_is_static(void)
{
	return linkage_code_start != 0;
}

#endif
