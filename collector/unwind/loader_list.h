/*
 * Finds the library that contains an address, without taking the loader's lock.
 *
 * From glibc 2.35 on, _dl_find_object does that. Elsewhere we walk the list that the loader keeps
 * for debuggers. We read it only by copy, since any entry may be freed meanwhile.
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

/* Safe in a handler. A quick look-up that returns false when unsure. The result is accurate, except
 * that if the library has a build id, `entry` may be that of a library loaded earlier. */
bool loader_list_find_cached(uintptr_t address, struct loaded_object *object);
/* Safe in a handler. The full search. */
bool loader_list_find(uintptr_t address, struct loaded_object *object);

#endif
