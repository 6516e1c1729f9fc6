#include "exporter/base/interner.h"
#include "exporter/base/hash_table.h"

struct interned {
	UT_hash_handle hh;
	uint32_t id;
	_Alignas(8) char key[];
};

void interner_fini(struct interner *interner)
{
	HASH_CLEAR(hh, interner->table);
	for (uint32_t id = 0; id < interner->count; id++)
		free(interner->by_id[id]);
	free(interner->by_id);
	*interner = (struct interner){0};
}

bool interner_find(const struct interner *interner, const void *key, size_t size, uint32_t *id)
{
	struct interned *entry;

	HASH_FIND(hh, interner->table, size ? key : "", size, entry);
	if (entry)
		*id = entry->id;
	return entry != NULL;
}

uint32_t interner_add(struct interner *interner, const void *key, size_t size)
{
	struct interned *entry;
	unsigned hash;

	key = size ? key : "";
	HASH_VALUE(key, size, hash);
	HASH_FIND_BYHASHVALUE(hh, interner->table, key, size, hash, entry);
	if (entry)
		return entry->id;

	entry = memory_zeroed(1, sizeof *entry + size + 1);
	memcpy(entry->key, key, size);
	entry->id = interner->count++;
	interner->by_id = memory_reserve(interner->by_id, &interner->capacity, interner->count,
					 sizeof(struct interned *));
	interner->by_id[entry->id] = entry;
	interner->memory_bytes += sizeof *entry + size + 4 * sizeof(void *);
	HASH_ADD_KEYPTR_BYHASHVALUE(hh, interner->table, entry->key, size, hash, entry);
	return entry->id;
}

uint32_t interner_add_text(struct interner *interner, const char *text)
{
	return interner_add(interner, text, strlen(text));
}

bool interner_add_new(struct interner *interner, const void *key, size_t size)
{
	uint32_t count = interner->count;

	return interner_add(interner, key, size) == count;
}

const void *interner_key(const struct interner *interner, uint32_t id, size_t *size)
{
	if (size)
		*size = interner->by_id[id]->hh.keylen;
	return interner->by_id[id]->key;
}

void *map_slot(const struct interner *keys, const void *key, size_t size, void *items,
	       size_t item_bytes)
{
	uint32_t id;

	return interner_find(keys, key, size, &id) ? (char *)items + id * item_bytes : NULL;
}
