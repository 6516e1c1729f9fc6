/*
 * Creates and writes a segment. Everything here is async-signal-safe, leaves errno alone, and
 * never waits for another writer or for a reader.
 */
#ifndef SHM_RING_WRITER_H
#define SHM_RING_WRITER_H

#include "shm/base/own_memory.h"
#include "shm/ring/profile_type.h"

#include <stdbool.h>

#define WRITER_LANE_BYTES (256U * 1024)
#define WRITER_MODULES_BYTES (1024U * 1024)
/* Enough for 30 s of one busy thread at 100 Hz and 32 frames. */
#define WRITER_FIRST_LANES 4U
/* Half for each of the two types of span. */
#define WRITER_SPAN_LANES 8U
#define WRITER_FIRST_SPAN_LANES 2U /* of each type */

struct writer_config {
	const char *folder;
	const struct segment_identity *identity;
	uint64_t period_ns;
	uint32_t lane_bytes; /* a power of two, at least 2 * RECORD_MAX_BYTES */
	uint32_t lane_capacity;
	uint32_t lanes;         /* to reserve at once, for each type that has lanes */
	uint32_t modules_bytes; /* of module entries, to reserve at once */
	uint32_t live_bytes;    /* the most that the live table may take; 0 for none */
	bool has_dumps;         /* room for jemalloc's */
	/* Room for open spans, and WRITER_SPAN_LANES of `lane_capacity`. Neither takes memory until
	 * it is used. */
	bool has_spans;
};

/* The lanes of one type of record. */
struct lane_pool {
	_Atomic uint32_t count;
	uint32_t first; /* where its part of the writer's pooled_lanes starts */
};

/* Most of the file is never used, so each section that fills up over time has a mapping of its own,
 * which grows with it. */
enum writer_piece {
	PIECE_HEADER, /* and all up to the end of the module entries */
	PIECE_LANES,
	PIECE_TAILS,        /* and the first table of names */
	PIECE_SECOND_NAMES, /* and the table of spans */
	PIECE_LIVE,
	PIECE_MEMORY, /* and the first dump */
	PIECE_SECOND_DUMP,
	PIECE_COUNT,
};

/* The geometry is kept here, so that damage to the file can't steer a write outside it. */
struct segment_writer {
	struct segment_header *header;
	struct lane_head *heads;
	struct lane_tail *tails;
	uint8_t *lanes;
	uint32_t lane_bytes;
	uint32_t lane_capacity;
	_Atomic uint32_t lanes_ready;
	_Atomic uint32_t growing;
	/* By enum profile_type. The last stays empty, and stands for any unknown type. */
	struct lane_pool pools[PROFILE_TYPE_COUNT + 1];
	struct lane_pool span_pools[2]; /* empty until writer_grow() */
	struct module_directory *directory;
	uint8_t *modules;
	uint32_t modules_reserved_bytes;
	size_t file_bytes;
	struct name_table *names[2];
	struct live_table *live; /* NULL when there is none; only its head is reserved */
	uint32_t live_bytes;
	struct memory_section *memory;
	uint8_t *dumps[2]; /* NULL when there is no room for dumps */
	struct notice_slot *notices;
	struct span_table *spans; /* NULL when there is none; nothing of it is reserved */
	uint32_t pool_capacity;   /* each pool's share of the lanes */
	uint16_t pooled_lanes[SEGMENT_MAX_LANES];
	struct own_region *pieces[PIECE_COUNT]; /* NULL for a section that the file lacks */
};

struct writer_record {
	uint8_t type;
	uint8_t flags;
	uint16_t frame_count;
	uint16_t tag_bytes;
	uint32_t tid;
	uint64_t time_ns;
	uint64_t weight;
	uint32_t extra_count;
	const uint64_t *frames;
	const uint8_t *tags;
};

/* Empty for a gauge, and for a type that this ring does not record. */
static inline struct lane_pool *writer_pool(struct segment_writer *writer, enum record_type type)
{
	if (record_is_span(type))
		return &writer->span_pools[type - RECORD_SHORT_SPAN];
	return &writer->pools[profile_type_of_record(type)];
}

/* The file appears in the folder as <id in hex>.ring, whole and locked. It stays locked until
 * writer_close, exec or death, and a forked child inherits neither the mappings nor the lock.
 * Returns 0, -errno, or a negated enum memory_limit. */
int writer_create(struct segment_writer *writer, const struct writer_config *config);
/* No call on this writer may be in progress. The file stays, for its readers. */
void writer_close(struct segment_writer *writer);
/* Finds the mapping of the file that holds `address`. The caller may put private memory in its
 * place, and the writer then goes on in that. */
bool writer_piece_at(const struct segment_writer *writer, uintptr_t address, void **start,
		     size_t *size);

/* `rotation` is the caller's own, and spreads its records over the lanes. -EBUSY when the type
 * has no free lane, and -EMSGSIZE past RECORD_MAX_BYTES or SEGMENT_MAX_DEPTH: the record is then
 * counted as dropped, unless it is a span. */
int writer_append(struct segment_writer *writer, const struct writer_record *record,
		  uint32_t *rotation);

/* Starts to fetch what the next writer_append of this type and rotation will touch. */
void writer_prefetch(struct segment_writer *writer, enum record_type type, uint32_t rotation);
/* Counts a record that the caller drops without appending it. */
void writer_count_drop(struct segment_writer *writer, const struct writer_record *record);

/* Reserves lanes until the type has `lanes`, or its share of the capacity. Returns at once if
 * another caller is growing the ring. */
int writer_grow(struct segment_writer *writer, enum record_type type, uint32_t lanes);
/* Makes sure that an unused, 8-byte aligned range of one section is mapped and backed by the file
 * system, so that a store can't raise SIGBUS. It leaves garbage in the range, and needs no
 * descriptor. */
int writer_reserve(const struct segment_writer *writer, uint8_t *start, size_t size);

/* Publishes an entry, followed by its path, at `offset` in the module section. The caller allocates
 * numbers and offsets. */
int writer_publish_module(struct segment_writer *writer, uint32_t number, uint32_t offset,
			  const struct module_entry *entry);

static inline void writer_count(struct segment_writer *writer, enum segment_counter counter,
				uint64_t amount)
{
	/* Relaxed: a total that orders nothing. */
	atomic_fetch_add_explicit(&writer->header->status.counters[counter], amount,
				  memory_order_relaxed);
}

/* Places where tests stop or kill a writer, in a build with WRITER_TEST_POINTS. */
enum writer_point {
	WRITER_CLAIMED,
	WRITER_ANNOUNCED,
	WRITER_HALF_COPIED,
	WRITER_COPIED,
	WRITER_PUBLISHED,
	WRITER_TOTALLED,
	WRITER_POINT_COUNT,
};
void writer_test_point(enum writer_point point);

#endif
