/* Gives each distinct byte string a dense id, counted from 0 in the order of adding. */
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
/* Returns the key's id. The key was new if that equals `count` before the call. Keys are compared
 * byte by byte, so a struct must have no padding. */
uint32_t interner_add(struct interner *interner, const void *key, size_t size);
bool interner_find(const struct interner *interner, const void *key, size_t size, uint32_t *id);
/* Returns the key for an id, and its size unless `size` is NULL. The key is aligned to 8 bytes,
 * is followed by a NUL, and stays valid until interner_fini(). */
const void *interner_key(const struct interner *interner, uint32_t id, size_t *size);

#endif
