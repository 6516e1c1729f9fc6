/* Gives each distinct byte string a dense id, counted from 0 in the order of adding. */
#ifndef EXPORTER_BASE_INTERNER_H
#define EXPORTER_BASE_INTERNER_H

#include "exporter/base/memory.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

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

/* The same for a string, without its NUL. */
uint32_t interner_add_text(struct interner *interner, const char *text);
/* Adds the key, and returns whether it was new. */
bool interner_add_new(struct interner *interner, const void *key, size_t size);
/* Returns the key for an id, and its size unless `size` is NULL. The key is aligned to 8 bytes,
 * is followed by a NUL, and stays valid until interner_fini(). */
const void *interner_key(const struct interner *interner, uint32_t id, size_t *size);

/* An interner with an item for each key, by the key's id. All zeros is empty. */
#define MAP(type)                                                                                  \
	struct {                                                                                   \
		struct interner keys;                                                              \
		__typeof__(type) *items;                                                           \
		size_t capacity;                                                                   \
	}

/* Points to the key's item, which starts as zeros, until the next key is added. */
#define map_at(map, key, size) array_at(map, interner_add(&(map)->keys, key, size))
/* NULL for a key that was never added. */
#define map_find(map, key, size)                                                                   \
	((__typeof__((map)->items))map_slot(&(map)->keys, key, size, (map)->items,                 \
					    sizeof(__typeof__(*(map)->items))))
#define map_fini(map)                                                                              \
	(interner_fini(&(map)->keys), free((map)->items), memset(map, 0, sizeof *(map)))

void *map_slot(const struct interner *keys, const void *key, size_t size, void *items,
	       size_t item_bytes);

#endif
