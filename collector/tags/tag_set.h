/* A set of tags in the form that a sample carries. Nothing here locks, allocates or calls the
 * kernel. */
#ifndef COLLECTOR_TAGS_TAG_SET_H
#define COLLECTOR_TAGS_TAG_SET_H

#include "collector/base/last_error.h"
#include "collector/ringprof.h"
#include "shm/ring/tag_bytes.h"

#include <errno.h>

struct tag_set {
	uint64_t size;
	uint8_t bytes[RINGPROF_TAGS_MAX_BYTES];
};

/* One change to a set. A NULL value removes the entry. */
struct tag_change {
	struct tag_header header;
	const void *key;
	const void *value;
	bool is_cut;
};

#define TAG_CUT_MARK "..."

static inline __attribute__((always_inline)) void tag_copy_16(uint8_t *to, const uint8_t *from)
{
	memcpy(to, from, 16);
	/* Stops the compiler from turning a loop of these into a call to memcpy. */
	__asm__("" : : : "memory");
}

static inline __attribute__((always_inline)) bool tag_equal(const uint8_t *a, const uint8_t *b,
							    size_t size)
{
	if (size < 4)
		return size == 0 ||
		       (a[0] == b[0] && a[size / 2] == b[size / 2] && a[size - 1] == b[size - 1]);
	for (size_t done = 0; done + 4 < size; done += 4)
		if (memcmp(a + done, b + done, 4) != 0)
			return false;
	return memcmp(a + size - 4, b + size - 4, 4) == 0;
}

/* Most keys and values are a few bytes long, where a call to memcpy costs more than the copy. */
static inline __attribute__((always_inline)) void tag_copy(uint8_t *to, const uint8_t *from,
							   size_t size)
{
	if (size > 64) {
		memcpy(to, from, size);
	} else if (size >= 16) {
		for (size_t done = 0; done + 16 < size; done += 16)
			tag_copy_16(to + done, from + done);
		tag_copy_16(to + size - 16, from + size - 16);
	} else if (size >= 8) {
		memcpy(to, from, 8);
		memcpy(to + size - 8, from + size - 8, 8);
	} else if (size >= 4) {
		memcpy(to, from, 4);
		memcpy(to + size - 4, from + size - 4, 4);
	} else if (size > 0) {
		to[0] = from[0];
		to[size / 2] = from[size / 2];
		to[size - 1] = from[size - 1];
	}
}

static inline __attribute__((always_inline)) int
tag_change_from_text(struct tag_change *change, const char *key, const char *value)
{
	size_t key_bytes = key ? strnlen(key, TAG_MAX_KEY_BYTES + 1) : 0;
	size_t value_bytes = value ? strnlen(value, TAG_MAX_VALUE_BYTES + 1) : 0;
	bool is_cut = value_bytes > TAG_MAX_VALUE_BYTES;

	if (is_cut) {
		value_bytes = TAG_MAX_VALUE_BYTES - strlen(TAG_CUT_MARK);
		for (int i = 0; i < 3 && (value[value_bytes] & 0xc0) == 0x80; i++)
			value_bytes--; /* not inside a UTF-8 character */
		value_bytes += strlen(TAG_CUT_MARK);
	}
	*change = (struct tag_change){
		.header = {TAG_TEXT, (uint8_t)key_bytes, (uint16_t)value_bytes},
		.key = key,
		.value = value,
		.is_cut = is_cut,
	};
	if (key_bytes > 0 && key_bytes <= TAG_MAX_KEY_BYTES)
		return 0;
	return last_error_set_fixed(-EINVAL, "a tag's key must have 1 to 128 bytes");
}

/* Finds the entry that `change` would replace. Without one, the range is empty and at the end. */
static inline __attribute__((always_inline)) bool tag_set_find(const struct tag_set *set,
							       const struct tag_change *change,
							       size_t *start, size_t *end,
							       struct tag_view *found)
{
	size_t key_bytes = change->header.key_bytes;
	const uint8_t *key = change->key;

	for (*start = *end = 0; tag_next(set->bytes, set->size, end, found); *start = *end)
		if (found->header.key_bytes == key_bytes &&
		    found->header.kind == change->header.kind &&
		    tag_equal(found->key, key, key_bytes))
			return true;
	return false;
}

/* Writes a copy of `from` with the change applied into `to`, which must be a different set. */
static inline __attribute__((always_inline)) int
tag_set_apply(struct tag_set *to, const struct tag_set *from, const struct tag_change *change)
{
	const struct tag_header *header = &change->header;
	size_t added = change->value ? sizeof *header + header->key_bytes + header->value_bytes : 0;
	struct tag_view old;
	size_t start;
	size_t end;

	tag_set_find(from, change, &start, &end, &old);
	size_t kept = from->size - (end - start);
	if (kept + added > sizeof to->bytes)
		return last_error_set_fixed(-ENOSPC, "a set of tags holds 2048 bytes at most");

	tag_copy(to->bytes, from->bytes, start);
	tag_copy(to->bytes + start, from->bytes + end, from->size - end);
	to->size = kept + added;
	if (added) {
		uint8_t *key = to->bytes + kept + sizeof *header;

		memcpy(to->bytes + kept, header, sizeof *header);
		tag_copy(key, change->key, header->key_bytes);
		tag_copy(key + header->key_bytes, change->value, header->value_bytes);
		if (change->is_cut)
			tag_copy(to->bytes + to->size - strlen(TAG_CUT_MARK),
				 (const uint8_t *)TAG_CUT_MARK, strlen(TAG_CUT_MARK));
	}
	return 0;
}

_Static_assert(RINGPROF_TAG_MAX_KEY_BYTES == TAG_MAX_KEY_BYTES, "one limit");
_Static_assert(RINGPROF_TAG_MAX_VALUE_BYTES == TAG_MAX_VALUE_BYTES, "one limit");

#endif
