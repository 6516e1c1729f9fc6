/*
 * The live table: how much of the heap is in use, by the stack that allocated it. It is a state,
 * not a stream, so a record that is lost can't look like a leak, and a reader may come at any time.
 *
 * Slots follow the table's head, one after another. A slot's size never changes, but it may be
 * given to another site once its totals are 0. A reader copies a slot from front to back, and
 * accepts it only if the checksum matches, which covers every race with the writer.
 */
#ifndef SHM_RING_LIVE_LAYOUT_H
#define SHM_RING_LIVE_LAYOUT_H

#include "shm/ring/layout.h"

#include <string.h>

#define LIVE_SLOT_UNIT_BYTES 64U

/* Estimates, as in RECORD_ALLOC. */
struct live_totals {
	_Atomic uint64_t objects;
	_Atomic uint64_t bytes;
};

struct live_table {
	_Atomic uint64_t used_bytes;  /* by this head and the slots; only grows */
	struct live_totals stackless; /* live, but there was no room for a slot */
	uint64_t reserved[5];
};

/* The key of a slot: samples with equal bytes here share it. Followed by frames and tags, as in a
 * record, then by zeros up to a multiple of 8 bytes. */
struct live_site {
	uint32_t tid;
	uint16_t frame_count;
	uint16_t tag_bytes;
	uint8_t flags; /* enum record_flag */
	uint8_t reserved[7];
};

struct live_slot {
	uint64_t checksum; /* of `site` and all that follows it */
	struct live_totals totals;
	uint64_t time_ns;    /* CLOCK_REALTIME, when the site got this slot */
	uint32_t size_bytes; /* a multiple of LIVE_SLOT_UNIT_BYTES, at most RECORD_MAX_BYTES */
	uint32_t host_link;  /* means nothing to a reader */
	struct live_site site;
};

static inline size_t live_site_bytes(const struct live_site *site)
{
	return sizeof *site + site->frame_count * 8UL + (site->tag_bytes + 7UL) / 8 * 8;
}

static inline uint64_t live_site_checksum(const struct live_site *site)
{
	size_t size = live_site_bytes(site);
	uint64_t sum = size;

	for (size_t at = 0; at < size; at += 8) {
		uint64_t word;

		memcpy(&word, (const uint8_t *)site + at, sizeof word);
		sum = (sum ^ word) * UINT64_C(0x9e3779b97f4a7c15);
		sum ^= sum >> 32;
	}
	return sum;
}

_Static_assert(sizeof(struct live_table) == LIVE_SLOT_UNIT_BYTES, "format");
_Static_assert(sizeof(struct live_slot) == 56, "format");

#endif
