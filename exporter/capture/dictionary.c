#include "exporter/capture/dictionary.h"
#include "exporter/base/memory.h"
#include "exporter/base/random.h"
#include "shm/ring/layout.h"

/* Each leaves room, below what readers refuse, for the largest event or name. */
#define FULL_MEMORY_BYTES ((size_t)16 << 20)
#define FULL_IDS (DICTIONARY_MAX_IDS - 4 * SEGMENT_MAX_DEPTH)
#define FULL_MODULES (SEGMENT_MAX_MODULES - SEGMENT_MAX_DEPTH - 1)
#define FULL_PAYLOAD_BYTES ((size_t)256 << 10)

struct dictionary_use {
	uint32_t chunks;
	uint32_t last_chunk;
};

void dictionary_fini(struct dictionary *dictionary)
{
	for (size_t i = 0; i < TABLE_COUNT; i++)
		map_fini(&dictionary->tables[i]);
	buffer_fini(&dictionary->payload);
	*dictionary = (struct dictionary){0};
}

static bool is_full(const struct dictionary *dictionary)
{
	size_t bytes = 0;
	size_t ids = 0;

	for (size_t i = 0; i < TABLE_COUNT; i++) {
		bytes += dictionary->tables[i].keys.memory_bytes;
		ids += dictionary->tables[i].keys.count;
	}
	/* A reader keeps a whole identity for each process. */
	bytes += dictionary->tables[TABLE_PROCESS].keys.count * sizeof(struct segment_identity);
	return bytes > FULL_MEMORY_BYTES || ids > FULL_IDS ||
	       dictionary->tables[TABLE_MODULE].keys.count >= FULL_MODULES ||
	       dictionary->samples > INT32_MAX;
}

void dictionary_open_chunk(struct dictionary *dictionary)
{
	if (is_full(dictionary))
		dictionary_fini(dictionary);
	if (dictionary->chunks++ == 0)
		dictionary->id = random_number();
	dictionary->payload.size = 0;
	for (size_t i = 0; i < TABLE_COUNT; i++)
		put_number(&dictionary->payload, dictionary->tables[i].keys.count + 1);
}

bool dictionary_chunk_is_full(const struct dictionary *dictionary)
{
	return dictionary->payload.size > FULL_PAYLOAD_BYTES || is_full(dictionary);
}

void dictionary_close_chunk(struct dictionary *dictionary, struct chunk_header header,
			    struct buffer *out)
{
	header.dictionary = dictionary->id;
	header.samples_before = dictionary->samples;
	dictionary->samples += header.samples;
	chunk_pack(header, &dictionary->payload, out);
}

static bool is_power_of_eight(uint32_t number)
{
	return (number & (number - 1)) == 0 && __builtin_ctz(number) % 3 == 0;
}

uint32_t dictionary_use(struct dictionary *dictionary, enum table table, const void *key,
			size_t size, enum definition_need *need)
{
	uint32_t index = interner_add(&dictionary->tables[table].keys, key, size);
	struct dictionary_use *use = array_at(&dictionary->tables[table], index);

	*need = DEFINITION_KNOWN;
	if (use->last_chunk != dictionary->chunks) {
		use->last_chunk = dictionary->chunks;
		if (++use->chunks == 1)
			*need = DEFINITION_NEW;
		else if (use->chunks == 2 || is_power_of_eight(use->chunks))
			*need = DEFINITION_DUE_AGAIN;
	}
	return index + 1;
}

void dictionary_define(struct dictionary *dictionary, enum table table, uint32_t id,
		       enum definition_need need)
{
	put_number(&dictionary->payload,
		   (need == DEFINITION_NEW ? OP_DEFINE_NEXT : OP_DEFINE_AGAIN) + table);
	if (need != DEFINITION_NEW)
		put_number(&dictionary->payload, id);
}

uint32_t dictionary_use_fields(struct dictionary *dictionary, enum table table,
			       const struct buffer *fields)
{
	enum definition_need need;
	uint32_t id = dictionary_use(dictionary, table, fields->bytes, fields->size, &need);

	if (need) {
		dictionary_define(dictionary, table, id, need);
		buffer_append(&dictionary->payload, fields->bytes, fields->size);
	}
	return id;
}

uint32_t dictionary_use_bytes(struct dictionary *dictionary, enum table table, const void *bytes,
			      size_t size)
{
	enum definition_need need;
	uint32_t id = dictionary_use(dictionary, table, bytes, size, &need);

	if (need) {
		dictionary_define(dictionary, table, id, need);
		put_bytes(&dictionary->payload, bytes, size);
	}
	return id;
}

void definition_ids_take(struct definition_ids *ids, struct cursor *in)
{
	for (size_t i = 0; i < TABLE_COUNT; i++)
		ids->next[i] = take_below(in, DICTIONARY_MAX_IDS);
}

uint32_t definition_take(struct definition_ids *ids, struct cursor *in, unsigned operation,
			 enum table *table)
{
	bool again = operation >= OP_DEFINE_AGAIN;
	unsigned number = operation - (again ? OP_DEFINE_AGAIN : OP_DEFINE_NEXT);
	uint32_t id = 0;

	*table = number < TABLE_COUNT ? number : TABLE_COUNT;
	if (number < TABLE_COUNT)
		id = again ? take_below(in, DICTIONARY_MAX_IDS) : ids->next[number]++;
	in->bad |= id == 0 ||
		   id >= (number == TABLE_MODULE ? SEGMENT_MAX_MODULES : DICTIONARY_MAX_IDS);
	return in->bad ? 0 : id;
}
