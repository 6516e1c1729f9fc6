#include "exporter/capture/chunk.h"
#include "exporter/base/file.h"
#include "exporter/base/memory.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <xxhash.h>
#include <zstd.h>

#define PACKING_LEVEL 6
#define MIN_SEARCH_BYTES ((size_t)4 << 10)
#define MAX_SEARCH_BYTES ((size_t)256 << 10)
#define MAGIC_BYTES (sizeof CAPTURE_MAGIC - 1)

struct chunk_gap {
	uint64_t from_off;
	uint64_t to_off;
};

static uint32_t header_check(const struct chunk_header *header)
{
	size_t offset = offsetof(struct chunk_header, payload_check);

	return (uint32_t)XXH3_64bits((const char *)header + offset, sizeof *header - offset);
}

void chunk_pack(struct chunk_header header, const struct buffer *plain, struct buffer *out)
{
	size_t room = ZSTD_compressBound(plain->size);
	size_t least = (plain->size + CHUNK_MAX_RATIO - 1) / CHUNK_MAX_RATIO;
	uint8_t *start = buffer_extend(out, sizeof header + room);
	uint8_t *payload = start + sizeof header;
	size_t size = 0;

	if (plain->size)
		size = ZSTD_compress(payload, room, plain->bytes, plain->size, PACKING_LEVEL);
	if (ZSTD_isError(size))
		memory_exhausted();
	/* Readers refuse a decompression bomb by its ratio, so we pad what compresses that well. */
	if (size < least) {
		memset(payload + size, 0, least - size);
		size = least;
	}
	out->size -= room - size;

	memcpy(header.magic, CAPTURE_MAGIC, MAGIC_BYTES);
	header.version = CAPTURE_VERSION;
	header.packed_bytes = (uint32_t)size;
	header.plain_bytes = (uint32_t)plain->size;
	header.payload_check = XXH3_64bits(payload, size);
	header.header_check = header_check(&header);
	memcpy(start, &header, sizeof header);
}

int chunk_check_header(const struct chunk_header *header)
{
	if (memcmp(header->magic, CAPTURE_MAGIC, MAGIC_BYTES) != 0)
		return -EILSEQ;
	if (header->version > CAPTURE_VERSION)
		return -EPROTONOSUPPORT;
	if (header->version == 0 || header->header_check != header_check(header) ||
	    header->start_ns > INT64_MAX)
		return -EBADMSG;
	if (header->packed_bytes > CHUNK_MAX_BYTES || header->plain_bytes > CHUNK_MAX_BYTES ||
	    header->plain_bytes > header->packed_bytes * CHUNK_MAX_RATIO)
		return -EFBIG;
	return 0;
}

void chunk_reader_fini(struct chunk_reader *reader)
{
	buffer_fini(&reader->packed);
	buffer_fini(&reader->plain);
	ZSTD_freeDCtx(reader->context);
	reader->context = NULL;
}

/* -EBADMSG when the file ends first. */
static int read_at(const struct chunk_reader *reader, uint64_t offset, void *bytes, size_t size)
{
	return offset + size > reader->end ? -EBADMSG : whole_read(reader->fd, bytes, size, offset);
}

/* No checksum covers the version. So we believe it only if the next chunk has the same. */
static bool is_newer_chunk(const struct chunk_reader *reader)
{
	const struct chunk_header *header = &reader->header;
	struct chunk_header next;

	return header->version <= UINT8_MAX && header->header_check == header_check(header) &&
	       read_at(reader, reader->offset + sizeof next + header->packed_bytes, &next,
		       sizeof next) == 0 &&
	       next.version == header->version;
}

static int read_chunk(struct chunk_reader *reader)
{
	struct chunk_header *header = &reader->header;
	int result = read_at(reader, reader->offset, header, sizeof *header);

	if (result == 0)
		result = chunk_check_header(header);
	if (result == -EILSEQ ||
	    (result == -EPROTONOSUPPORT && reader->offset && !is_newer_chunk(reader)))
		return -EBADMSG;
	if (result < 0)
		return result;

	reader->packed.size = 0;
	buffer_extend(&reader->packed, (size_t)header->packed_bytes + 1);
	result = read_at(reader, reader->offset + sizeof *header, reader->packed.bytes,
			 header->packed_bytes);
	if (result < 0 ||
	    XXH3_64bits(reader->packed.bytes, header->packed_bytes) == header->payload_check)
		return result;
	/* This count lets us give up on a crafted file. Real damage makes us read each byte about
	 * once, but nested headers could make us read it many times. */
	reader->wasted_bytes += header->packed_bytes;
	return reader->wasted_bytes / 4 > reader->end + CHUNK_MAX_BYTES ? -EFBIG : -EBADMSG;
}

/* The offset of the first header in the block that passes its check, or SIZE_MAX. */
static size_t find_header(const uint8_t *block, size_t size)
{
	const uint8_t *end = block + size - sizeof(struct chunk_header) + MAGIC_BYTES;
	struct chunk_header header;

	/* memchr passes over zeros several times as fast as memmem. */
	for (const uint8_t *at = memchr(block, CAPTURE_MAGIC[0], (size_t)(end - block));
	     at && (at = memmem(at, (size_t)(end - at), CAPTURE_MAGIC, MAGIC_BYTES));
	     at += MAGIC_BYTES) {
		memcpy(&header, at, sizeof header);
		if (header.header_check == header_check(&header))
			return (size_t)(at - block);
	}
	return SIZE_MAX;
}

/* Blocks start small, since most damage is short. */
static int search_for_header(struct chunk_reader *reader)
{
	size_t block_bytes = MIN_SEARCH_BYTES;

	for (reader->offset++;; block_bytes = MIN(2 * block_bytes, MAX_SEARCH_BYTES)) {
		off_t data_off = lseek(reader->fd, (off_t)reader->offset, SEEK_DATA);

		if (data_off < 0 && errno == ENXIO)
			break; /* the rest is a hole in a sparse file */
		if (data_off > 0)
			reader->offset = MAX(reader->offset, (uint64_t)data_off);
		if (reader->offset + sizeof reader->header > reader->end)
			break;

		reader->packed.size = 0;
		uint8_t *block = buffer_extend(&reader->packed, block_bytes);
		ssize_t size =
			pread(reader->fd, block, MIN(block_bytes, reader->end - reader->offset),
			      (off_t)reader->offset);
		if (size < 0)
			return -errno;
		if ((size_t)size < sizeof reader->header)
			break;

		size_t found = find_header(block, (size_t)size);
		if (found != SIZE_MAX) {
			reader->offset += found;
			return 0;
		}
		reader->offset += (size_t)size - sizeof reader->header + 1;
	}
	reader->offset = reader->end;
	return 0;
}

static int skip_damage(struct chunk_reader *reader)
{
	struct chunk_gaps *gaps = reader->gaps;
	uint64_t from_off = reader->offset;

	if (gaps && reader->next_gap < gaps->count &&
	    gaps->items[reader->next_gap].from_off == from_off) {
		reader->offset = gaps->items[reader->next_gap++].to_off;
		return 0;
	}

	int result = search_for_header(reader);
	if (result == 0 && gaps && reader->next_gap == gaps->count &&
	    reader->offset - from_off > MAX_SEARCH_BYTES) {
		*array_append(gaps) = (struct chunk_gap){from_off, reader->offset};
		reader->next_gap++;
	}
	return result;
}

int chunk_reader_next(struct chunk_reader *reader)
{
	uint64_t from = reader->offset;

	reader->skipped_bytes = 0;
	while (reader->offset < reader->end) {
		int result = read_chunk(reader);

		if (result == 0) {
			reader->offset += sizeof reader->header + reader->header.packed_bytes;
			return 1;
		}
		if (result == -EBADMSG)
			result = skip_damage(reader);
		if (result < 0)
			return result;
		reader->skipped_bytes = reader->offset - from;
	}
	return 0;
}

int chunk_reader_unpack(struct chunk_reader *reader, struct cursor *payload)
{
	const struct chunk_header *header = &reader->header;
	size_t size = ZSTD_findFrameCompressedSize(reader->packed.bytes, header->packed_bytes);

	if (!reader->context && !(reader->context = ZSTD_createDCtx()))
		memory_exhausted();
	reader->plain.size = 0;
	buffer_extend(&reader->plain, (size_t)header->plain_bytes + 1);
	if (!ZSTD_isError(size))
		size = ZSTD_decompressDCtx(reader->context, reader->plain.bytes,
					   header->plain_bytes, reader->packed.bytes, size);
	if (size != header->plain_bytes)
		return -EBADMSG;
	*payload = (struct cursor){reader->plain.bytes, reader->plain.bytes + size, false};
	return 0;
}
