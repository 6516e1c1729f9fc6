/* Packs chunks, and finds the whole ones in a file. */
#ifndef EXPORTER_CAPTURE_CHUNK_H
#define EXPORTER_CAPTURE_CHUNK_H

#include "exporter/base/memory.h"
#include "exporter/capture/format.h"
#include "exporter/capture/varint.h"

/* Appends the chunk to `out`. Fills in the header's magic, version, sizes and checks. */
void chunk_pack(struct chunk_header header, const struct buffer *plain, struct buffer *out);

/* -EILSEQ: no header. -EPROTONOSUPPORT: a newer one. -EFBIG: past the limits. -EBADMSG. */
int chunk_check_header(const struct chunk_header *header);

/* The long stretches of one file that hold no chunk, so that only the first pass searches them. All
 * zeros is empty; free `items`. */
struct chunk_gaps {
	ARRAY(struct chunk_gap); /* in order */
};

/* Set `fd`, `end` and perhaps `gaps`, and the rest to zeros. */
struct chunk_reader {
	int fd;
	uint64_t end;
	struct chunk_gaps *gaps; /* borrowed */
	size_t next_gap;
	uint64_t offset;        /* of what comes next */
	uint64_t skipped_bytes; /* just before the last chunk found, or the end */
	uint64_t wasted_bytes;  /* of payloads that failed their check */
	struct chunk_header header;
	struct buffer packed;
	struct buffer plain;
	struct ZSTD_DCtx_s *context;
};

void chunk_reader_fini(struct chunk_reader *reader);
/* Finds the next whole chunk, past any damage. 1 when there is one, 0 at the end. The errors are
 * -EPROTONOSUPPORT, -EFBIG and those of reading; nothing can follow them. */
int chunk_reader_next(struct chunk_reader *reader);
/* The payload of that chunk, valid until the next. -EBADMSG when it is not as its header says. */
int chunk_reader_unpack(struct chunk_reader *reader, struct cursor *payload);

#endif
