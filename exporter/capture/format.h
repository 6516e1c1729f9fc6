/* A capture is a run of chunks, and nothing else. docs/capture-format.md describes it. */
#ifndef EXPORTER_CAPTURE_FORMAT_H
#define EXPORTER_CAPTURE_FORMAT_H

#include <stddef.h>
#include <stdint.h>

#define CAPTURE_MAGIC "RINGRCAP"
#define CAPTURE_VERSION 1
#define NS_PER_TICK 1000 /* the resolution of stored times */

/* A reader refuses what is past these. */
#define CHUNK_MAX_BYTES ((uint32_t)4 << 20) /* packed or not */
#define CHUNK_MAX_RATIO 64
#define DICTIONARY_MAX_IDS ((uint32_t)1 << 18) /* in each table */
#define DICTIONARY_MAX_BYTES ((size_t)64 << 20)
#define THREAD_MAX_TAG_BYTES 16384
#define NAME_MAX_LINES 256
#define NAME_MAX_TEXT_BYTES 4096

/* Readers skip kinds that they don't know. */
enum chunk_kind {
	CHUNK_BEGIN = 1, /* empty; its `dictionary` tells whose recording this is */
	CHUNK_SAMPLES,
	CHUNK_NAMES,
	CHUNK_MEMORY,
	CHUNK_SPANS,
};

struct chunk_header {
	char magic[8];
	uint32_t version;
	uint32_t header_check; /* of the fields after it */
	uint64_t payload_check;
	uint64_t dictionary; /* chunks of one kind that agree in this share definitions */
	uint64_t start_ns;   /* CLOCK_REALTIME, of its earliest event */
	uint32_t span_ns;    /* to its latest */
	uint32_t kind;
	uint32_t packed_bytes;
	uint32_t plain_bytes;
	uint32_t samples_before; /* under this dictionary */
	uint32_t samples;
};

_Static_assert(sizeof(struct chunk_header) == 64, "format");

/* Ids count from 1; 0 is "none". */
enum table {
	TABLE_MODULE,
	TABLE_PROCESS,
	TABLE_THREAD,
	TABLE_FRAME,
	TABLE_NODE,
	TABLE_FILE,
	TABLE_FUNCTION,
	TABLE_COUNT,
};

enum operation {
	OP_THREAD = 1,
	OP_LANE,
	OP_WEIGHT,
	OP_FLAGS,
	OP_SAMPLE,
	OP_SAMPLE_OF_LAST_NODE,
	OP_LOST,
	OP_UNSAMPLED,
	OP_END,
	OP_MODULE,
	OP_NAME,
	OP_TYPE,
	OP_COUNT,
	OP_READING_END,
	OP_DEFINE_NEXT = 0x20,  /* + enum table */
	OP_DEFINE_AGAIN = 0x40, /* + enum table, then the id */
};

/* Those of a chunk of spans. */
enum span_operation {
	SPAN_OP_PROCESS = 1,
	SPAN_OP_SPAN,
	SPAN_OP_LOST,
};

#endif
