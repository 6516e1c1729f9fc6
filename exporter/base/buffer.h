/* A growing array of bytes, which the encoders write to. */
#ifndef EXPORTER_BASE_BUFFER_H
#define EXPORTER_BASE_BUFFER_H

#include "exporter/base/cleanup.h"

#include <stddef.h>
#include <stdint.h>

/* All zeros is an empty buffer. */
struct buffer {
	uint8_t *bytes;
	size_t size;
	size_t capacity;
};

void buffer_fini(struct buffer *buffer);
/* Adds `size` bytes for the caller to fill, and returns them. */
uint8_t *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
/* Replaces the bytes with their gzip form, whose header has no timestamp or file name. */
void buffer_gzip(struct buffer *buffer);

#endif
