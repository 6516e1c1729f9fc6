/* Symbols that exist only when the collector is linked statically into another module: see
 * collector/static/. In libringprof.so their addresses are NULL. */
#ifndef COLLECTOR_BASE_LINKAGE_H
#define COLLECTOR_BASE_LINKAGE_H

#include <stdbool.h>

#define LINKAGE_STATIC_ONLY __attribute__((weak, visibility("hidden")))

/* All of the collector's code. */
LINKAGE_STATIC_ONLY extern const char linkage_code_start[];
LINKAGE_STATIC_ONLY extern const char linkage_code_end[];

/* Whether libringprof.so is loaded too, and so gets every call. Call it first, on an ordinary
 * thread. */
LINKAGE_STATIC_ONLY bool linkage_defers_to_shared(void);
/* Whether other modules' calls to libc reach our interposers. */
LINKAGE_STATIC_ONLY bool linkage_is_interposing(void);

static inline bool linkage_is_static(void)
{
	return linkage_code_start != 0;
}

#endif
