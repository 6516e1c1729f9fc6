/* Gives each distinct byte string a dense id, counted from 0 in the order of first sight. */
#ifndef EXPORTER_BASE_INTERNER_H
#define EXPORTER_BASE_INTERNER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeros is an empty interner. */
struct interner {
	struct interned *table;
	struct interned **by_id;
	size_t capacity;
	uint32_t count;
	size_t memory_bytes;
};

void interner_fini(struct interner *interner);
/* The key was new if the id equals the count before the call. Keys hold no padding bytes. */
uint32_t interner_add(struct interner *interner, const void *key, size_t size);
bool interner_find(const struct interner *interner, const void *key, size_t size, uint32_t *id);
/* The key: aligned to 8, followed by a NUL, and in place until interner_fini. `size` may be NULL.
 */
const void *interner_key(const struct interner *interner, uint32_t id, size_t *size);

#endif
