/*
 * Tags as they travel in a segment: entries back to back, each a tag_header, the key and the
 * value, with no NULs and no alignment. The bytes are the host's own and need not be UTF-8.
 * Of two entries with one key the later wins, and an empty value means "not set".
 */
#ifndef SHM_RING_TAG_BYTES_H
#define SHM_RING_TAG_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define TAG_MAX_KEY_BYTES 128
#define TAG_MAX_VALUE_BYTES 512
#define TAG_SPAN_ID_BYTES 8
#define TAG_TRACE_ID_BYTES 16

/* Readers skip kinds that they don't know. */
enum tag_kind {
	TAG_TEXT,
	TAG_SPAN,        /* no key; the span id, then the trace id. All zeros means absent. */
	TAG_THREAD_NAME, /* no key */
	TAG_SPAN_REF,    /* no value; the key is a struct span_ref, of span_layout.h */
};

struct tag_header {
	uint8_t kind;
	uint8_t key_bytes;
	uint16_t value_bytes;
};

struct tag_view {
	struct tag_header header;
	const uint8_t *key;
	const uint8_t *value;
};

/* Reads the entry at *offset and steps past it. False at the end, or at an entry that overruns. */
static inline bool tag_next(const uint8_t *bytes, size_t size, size_t *offset, struct tag_view *tag)
{
	size_t key_off = *offset + sizeof tag->header;

	if (key_off > size)
		return false;
	memcpy(&tag->header, bytes + *offset, sizeof tag->header);
	size_t end = key_off + tag->header.key_bytes + tag->header.value_bytes;
	if (end > size)
		return false;
	tag->key = bytes + key_off;
	tag->value = tag->key + tag->header.key_bytes;
	*offset = end;
	return true;
}

#endif
