/* Writes the definitions that chunks share. Each goes into the first two chunks that use it, so
 * that losing one chunk harms no other. It is repeated in its 8th, 64th and so on, to limit wider
 * damage. Most are used by only one chunk, and so are written once. */
#ifndef EXPORTER_CAPTURE_DICTIONARY_H
#define EXPORTER_CAPTURE_DICTIONARY_H

#include "exporter/base/interner.h"
#include "exporter/capture/chunk.h"

/* All zeros is an empty dictionary. */
struct dictionary {
	uint64_t id;
	uint32_t chunks;
	uint32_t samples;
	MAP(struct dictionary_use) tables[TABLE_COUNT];
	struct buffer payload; /* of the open chunk */
};

/* Leaves it empty, and fit for use. */
void dictionary_fini(struct dictionary *dictionary);

/* Starts afresh if the dictionary is full. */
void dictionary_open_chunk(struct dictionary *dictionary);
/* Whether the open chunk should take no more. */
bool dictionary_chunk_is_full(const struct dictionary *dictionary);
void dictionary_close_chunk(struct dictionary *dictionary, struct chunk_header header,
			    struct buffer *out);

enum definition_need {
	DEFINITION_KNOWN,
	DEFINITION_NEW,
	DEFINITION_DUE_AGAIN,
};

/* Returns the key's id. Unless it is known, the caller uses what it refers to, then calls
 * dictionary_define, then writes its fields. */
uint32_t dictionary_use(struct dictionary *dictionary, enum table table, const void *key,
			size_t size, enum definition_need *need);
void dictionary_define(struct dictionary *dictionary, enum table table, uint32_t id,
		       enum definition_need need);

/* All of that, for a definition whose fields are its key. */
uint32_t dictionary_use_fields(struct dictionary *dictionary, enum table table,
			       const struct buffer *fields);
/* And for one that is a single string of bytes. */
uint32_t dictionary_use_bytes(struct dictionary *dictionary, enum table table, const void *bytes,
			      size_t size);

/* The reader's side. */
struct definition_ids {
	uint32_t next[TABLE_COUNT];
};

/* Reads what every payload starts with. */
void definition_ids_take(struct definition_ids *ids, struct cursor *in);
/* For an operation from OP_DEFINE_NEXT up. Returns the id that it defines. */
uint32_t definition_take(struct definition_ids *ids, struct cursor *in, unsigned operation,
			 enum table *table);

#endif
