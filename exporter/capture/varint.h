/* The numbers and byte strings that a chunk's payload is made of. */
#ifndef EXPORTER_CAPTURE_VARINT_H
#define EXPORTER_CAPTURE_VARINT_H

#include "exporter/base/buffer.h"

#include <stdbool.h>

static inline void put_number(struct buffer *out, uint64_t number)
{
	uint8_t bytes[10];
	size_t size = 0;

	for (; number >= 0x80; number >>= 7)
		bytes[size++] = (uint8_t)(number | 0x80);
	bytes[size++] = (uint8_t)number;
	buffer_append(out, bytes, size);
}

/* Small in either direction, modulo 2^64. */
static inline void put_difference(struct buffer *out, uint64_t difference)
{
	put_number(out, difference << 1 ^ (0 - (difference >> 63)));
}

static inline void put_bytes(struct buffer *out, const void *bytes, size_t size)
{
	put_number(out, size);
	buffer_append(out, bytes, size);
}

/* Reading past the end gives zeros and sets `bad`, so callers check once, before they act. */
struct cursor {
	const uint8_t *at;
	const uint8_t *end;
	bool bad;
};

static inline uint64_t take_number(struct cursor *in)
{
	uint64_t number = 0;

	for (unsigned shift = 0; shift < 64 && in->at < in->end; shift += 7) {
		uint8_t byte = *in->at++;

		number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return number;
	}
	in->bad = true;
	return 0;
}

static inline uint32_t take_below(struct cursor *in, uint64_t limit)
{
	uint64_t number = take_number(in);

	in->bad |= number >= limit;
	return number < limit ? (uint32_t)number : 0;
}

static inline uint64_t take_difference(struct cursor *in)
{
	uint64_t number = take_number(in);

	return number >> 1 ^ (0 - (number & 1));
}

static inline const uint8_t *take_bytes(struct cursor *in, size_t max_size, size_t *size)
{
	*size = take_below(in, max_size + 1);
	if (*size > (size_t)(in->end - in->at)) {
		in->bad = true;
		*size = 0;
	}
	in->at += *size;
	return in->at - *size;
}

#endif
