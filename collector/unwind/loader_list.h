/*
 * Finds the library that holds an address, without the loader's lock. glibc has an index for that
 * from 2.35. Elsewhere, the list that the loader keeps for debuggers is walked, by copy, since any
 * entry may be freed meanwhile.
 */
#ifndef COLLECTOR_UNWIND_LOADER_LIST_H
#define COLLECTOR_UNWIND_LOADER_LIST_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

struct loaded_object {
	uintptr_t start;
	uintptr_t end;
	uintptr_t eh_frame_header;
	const struct link_map *entry; /* read it only by copy */
};

/* Ordinary thread, after startup_modules_scan(). */
void loader_list_init(void);

/* Safe in a handler. Quick, and false when unsure. All that it gives is true but for `entry`, which
 * may be an earlier library's if this one has a build id. */
bool loader_list_find_cached(uintptr_t address, struct loaded_object *object);
/* Safe in a handler. */
bool loader_list_find(uintptr_t address, struct loaded_object *object);

#endif
