/*
 * Numbers the modules that frames name, and publishes them in the ring. A number lasts as long as
 * the process, so the table keeps its own copy of each entry for later rings: a forked child's, or
 * one after a new start.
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

/* Safe in a handler. NULL until the entry is whole. Its path follows it, with a NUL. */
const struct module_entry *module_table_entry(uint32_t number);
uint32_t module_table_last_number(void);

/* The room that the entries take in a ring. */
uint32_t module_table_bytes(void);
/* While nothing is being sampled. Publishes every entry there, and from then on each new one.
 * NULL: nowhere. */
void module_table_publish_to(struct segment_writer *writer);

#endif
