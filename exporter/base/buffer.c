#include "exporter/base/buffer.h"
#include "exporter/base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

/* At zlib's default level, compression takes a fifth of the exporter's time for a large profile. */
#define GZIP_LEVEL 2
#define GZIP_WINDOW_BITS (MAX_WBITS + 16) /* 16 asks zlib for a gzip header */
#define GZIP_MEMORY_LEVEL 8
#define GZIP_STEP_BYTES ((size_t)32 << 10)

void buffer_fini(struct buffer *buffer)
{
	free(buffer->bytes);
	*buffer = (struct buffer){0};
}

uint8_t *buffer_extend(struct buffer *buffer, size_t size)
{
	buffer->bytes =
		memory_reserve(buffer->bytes, &buffer->capacity, MAX(buffer->size + size, 1), 1);
	buffer->size += size;
	return buffer->bytes + buffer->size - size;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
	if (size)
		memcpy(buffer_extend(buffer, size), bytes, size);
}

void buffer_gzip(struct buffer *buffer)
{
	struct buffer packed = {0};
	z_stream stream = {.next_in = buffer->bytes};
	int status = deflateInit2(&stream, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS,
				  GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY);

	while (status == Z_OK) {
		size_t left = buffer->size - stream.total_in;

		stream.avail_in = (uInt)MIN(left, GZIP_STEP_BYTES);
		stream.next_out = buffer_extend(&packed, GZIP_STEP_BYTES);
		stream.avail_out = GZIP_STEP_BYTES;
		status = deflate(&stream, stream.avail_in == left ? Z_FINISH : Z_NO_FLUSH);
		packed.size -= stream.avail_out;
	}
	/* deflate() always had input and room for output, so only an allocation can have failed. */
	if (status != Z_STREAM_END)
		memory_exhausted();
	deflateEnd(&stream);
	buffer_fini(buffer);
	*buffer = packed;
}
