/*
 * Spans in a segment. A span that is open has a slot in the span table. One that has ended, and is
 * worth keeping, is a record in a lane of spans. Samples name their spans in their tags.
 */
#ifndef SHM_RING_SPAN_LAYOUT_H
#define SHM_RING_SPAN_LAYOUT_H

#include "shm/ring/layout.h"
#include "shm/ring/tag_bytes.h"

/* A span of this length is kept even if no sample fell in it. No kernel's tick is longer, which
 * lets the host tell by its coarse clock that a span was shorter. */
#define SPAN_SLOW_NS UINT64_C(10000000)
/* From this age, a growing capture may get a span while it is still open. */
#define SPAN_SHOWN_OPEN_NS UINT64_C(1000000000)
#define SPAN_TABLE_SLOTS 4096
#define SPAN_SLOT_TAG_BYTES 448
#define SPAN_IDS_BYTES (TAG_SPAN_ID_BYTES + TAG_TRACE_ID_BYTES)

enum span_flag {
	SPAN_REQUEST = 1 << 0,     /* it has no ids from a tracer */
	SPAN_CPU_UNKNOWN = 1 << 1, /* it had no slot to sum its samples in */
	SPAN_OPEN = 1 << 2,        /* it had not ended yet. Readers set it */
	/* Only in a tag: these tags are a copy, and whoever has them does not end the span. */
	SPAN_BORROWED = 1 << 7,
};

/* Names a span. All but the flags together identify it. */
struct span_ref {
	uint64_t start_ns; /* CLOCK_REALTIME; 0 for no span */
	uint16_t slot;     /* 0 when it has none */
	uint8_t salt;      /* tells apart spans without a slot that began at one time */
	uint8_t flags;     /* enum span_flag */
} __attribute__((packed));

/* The entry among a sample's tags for each span that it fell in. */
struct span_ref_tag {
	struct tag_header header;
	struct span_ref ref;
};

#define SPAN_REF_TAG_HEADER ((struct tag_header){TAG_SPAN_REF, sizeof(struct span_ref), 0})

static inline bool span_ref_from_tag(const struct tag_view *tag, struct span_ref *ref)
{
	if (tag->header.kind != TAG_SPAN_REF || tag->header.key_bytes != sizeof *ref)
		return false;
	memcpy(ref, tag->key, sizeof *ref);
	return true;
}

#define SPAN_BEST_NAME_RANK 4

/* How well a tag with this key names a span: the higher the better, and 0 for not at all. */
static inline unsigned span_name_rank(const void *key, size_t key_bytes)
{
	switch (key_bytes) {
	case sizeof "route" - 1:
		return memcmp(key, "route", key_bytes) == 0 ? 4 : 0;
	case sizeof "http.route" - 1:
		return memcmp(key, "http.route", key_bytes) == 0 ? 3 : 0;
	case sizeof "action" - 1:
		return memcmp(key, "action", key_bytes) == 0 ? 2 : 0;
	case sizeof "span_name" - 1:
		return memcmp(key, "span_name", key_bytes) == 0 ? 1 : 0;
	default:
		return 0;
	}
}

/* The value of `start_ns` while a slot is being filled. */
#define SPAN_SLOT_BUSY 1

/* Any of the host's threads may write a slot. */
struct span_slot {
	_Atomic uint64_t start_ns; /* as in the span's ref; 0 when free. Stored last */
	_Atomic uint64_t cpu_ns;   /* the weight of its CPU samples */
	/* When another span took its place on its thread, or 0. Unless the thread comes back to it,
	 * it ended then, with this much CPU time. */
	uint64_t left_ns;
	uint64_t left_cpu_ns;
	uint32_t tid; /* on which it began */
	_Atomic uint8_t has_sample;
	uint8_t flags; /* SPAN_REQUEST. The other bits are the host's own */
	uint16_t tag_bytes;
	uint8_t ids[SPAN_IDS_BYTES]; /* as in TAG_SPAN */
	uint8_t tags[SPAN_SLOT_TAG_BYTES];
};

/* Slot 0 is never used for a span. Its `start_ns` is the number of slots that are backed by the
 * file, and the host has no spans while that is 0. */
struct span_table {
	struct span_slot slots[SPAN_TABLE_SLOTS];
};

/* A span's record has no frames. Its time is the span's end and its weight the span's duration. Its
 * bytes of tags start with this. */
struct span_record {
	uint64_t cpu_ns;
	struct span_ref ref;
	uint32_t reserved;
};

_Static_assert(sizeof(struct span_ref_tag) == 16, "format");
_Static_assert(sizeof(struct span_slot) == 512, "format");
_Static_assert(sizeof(struct span_record) == 24, "format");

#endif
