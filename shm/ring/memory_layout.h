/*
 * The ring's section for memory telemetry and jemalloc's dumps. docs/ring-format.md describes it.
 *
 * Each has two slots, which the helper thread writes alternately. A reader takes the newest slot
 * whose checksum matches, so a kill or a `cp` in mid-write still leaves it a complete one.
 */
#ifndef SHM_RING_MEMORY_LAYOUT_H
#define SHM_RING_MEMORY_LAYOUT_H

#include "shm/memory/reading.h"

#include <stddef.h>
#include <string.h>

#define MEMORY_SECTION_BYTES 4096U
/* For each of the two dumps that follow the section. Reserved only as far as it is used. */
#define DUMP_SLOT_BYTES (16U << 20)

enum memory_gatherer {
	GATHERER_NONE, /* the host has no helper thread */
	GATHERER_HOST,
	GATHERER_OFF, /* by the setting, which the exporter obeys too */
};

enum jemalloc_state {
	JEMALLOC_UNWANTED,
	JEMALLOC_PROFILING,
	JEMALLOC_ABSENT,
	JEMALLOC_BUILT_WITHOUT,
	JEMALLOC_NOT_ACTIVATED,
	JEMALLOC_DUMP_FAILED,
};

/* `check` is a checksum of the rest of its slot, and for a dump also of its bytes. */
struct reading_slot {
	uint64_t check;
	uint64_t serial; /* from 1 */
	struct memory_reading reading;
};

enum dump_flag {
	DUMP_CUT_SHORT = 1 << 0,
	DUMP_ACCUMULATES = 1 << 1, /* prof_accum is on */
};

/* Its bytes are `ranges` of struct dump_range, by address, and then the text. */
struct dump_slot {
	uint64_t check;
	uint64_t serial;
	uint64_t time_ns; /* CLOCK_REALTIME */
	uint32_t bytes;
	uint16_t ranges;
	uint16_t flags; /* enum dump_flag */
};

enum dump_range_flag {
	RANGE_OF_COLLECTOR = 1 << 0, /* left out of stacks */
	RANGE_OF_ALLOCATOR = 1 << 1, /* left out at the leaf */
};

/* A module as it was mapped at the dump. */
struct dump_range {
	uint64_t start;
	uint64_t end;
	uint64_t frame_shift; /* an address plus this is its frame */
	uint64_t flags;       /* enum dump_range_flag */
};

struct memory_section {
	_Atomic uint32_t gatherer; /* enum memory_gatherer */
	_Atomic uint32_t jemalloc; /* enum jemalloc_state */
	struct dump_slot dumps[2];
	struct reading_slot readings[2];
};

_Static_assert(sizeof(struct dump_slot) == 32 && sizeof(struct reading_slot) == 1648, "format");
_Static_assert(sizeof(struct memory_section) <= MEMORY_SECTION_BYTES, "format");

/* Continues the checksum `check`, which starts at 1. The bytes are padded with zeros to a multiple
 * of 8. */
static inline uint64_t memory_check(uint64_t check, const void *bytes, size_t size)
{
	for (size_t at = 0; at < size; at += 8) {
		uint64_t word = 0;

		if (size - at >= 8)
			memcpy(&word, (const uint8_t *)bytes + at, 8);
		else
			memcpy(&word, (const uint8_t *)bytes + at, size - at);
		check = (check ^ word) * UINT64_C(0x9e3779b97f4a7c15);
		check ^= check >> 32;
	}
	return check;
}

static inline uint64_t reading_slot_check(const struct reading_slot *slot)
{
	return memory_check(1, (const uint8_t *)slot + sizeof slot->check,
			    sizeof *slot - sizeof slot->check);
}

static inline uint64_t dump_slot_check(const struct dump_slot *slot, const void *bytes)
{
	return memory_check(memory_check(1, (const uint8_t *)slot + sizeof slot->check,
					 sizeof *slot - sizeof slot->check),
			    bytes, slot->bytes);
}

/* jemalloc's interval is a power of two. This gives the nearest, for an interval that is not 0. */
static inline unsigned jemalloc_exponent_for(uint64_t interval_bytes)
{
	return 63 - (unsigned)__builtin_clzll(interval_bytes + interval_bytes / 3);
}

/* What is wrong and what to do about it, as the rest of a sentence. NULL when nothing is. */
static inline const char *jemalloc_problem_text(uint32_t state)
{
	switch (state) {
	case JEMALLOC_ABSENT:
		return "jemalloc is absent: link it, or set LD_PRELOAD=libjemalloc.so.2. If it is "
		       "linked statically or has a prefix, call ringprof_jemalloc_register()";
	case JEMALLOC_BUILT_WITHOUT:
		return "jemalloc was built without profiling: use one configured with "
		       "--enable-prof, or heap-backend=sampler";
	case JEMALLOC_NOT_ACTIVATED:
		return "jemalloc's profiler is not activated: start the program with "
		       "MALLOC_CONF=prof:true (_RJEM_MALLOC_CONF for Rust's jemalloc)";
	case JEMALLOC_DUMP_FAILED:
		return "jemalloc could not dump its profile: that needs /proc, memfd_create, and "
		       "room beside the rings";
	default:
		return NULL;
	}
}

#endif
