/*
 * Gives each module (the program or a library) the number that frames refer to it by, and publishes
 * it in the ring.
 *
 * A number lasts as long as the process. So the table keeps its own copy of each entry for later
 * rings: a forked child's, or the one after a new start.
 */
#ifndef COLLECTOR_UNWIND_MODULE_TABLE_H
#define COLLECTOR_UNWIND_MODULE_TABLE_H

#include "collector/unwind/module_image.h"
#include "shm/ring/writer.h"

/* Before the first entry. Errors are those of own_region_new(). */
int module_table_prepare(void);
/* Safe in a handler. `path` is an address in `view`. Returns the number, or 0 when there is no
 * room. */
uint32_t module_table_add(const struct module_image *image, uint8_t flags, struct memory_view *view,
			  uintptr_t path);

/* Safe in a handler. Returns NULL until the entry is complete. The NUL-terminated path follows the
 * entry. */
const struct module_entry *module_table_entry(uint32_t number);
uint32_t module_table_last_number(void);

/* The room that the entries take in a ring. */
uint32_t module_table_bytes(void);
/* Call while nothing is being sampled. Publishes every entry in this ring, and from then on each
 * new one. NULL stops publishing. */
void module_table_publish_to(struct segment_writer *writer);

#endif
