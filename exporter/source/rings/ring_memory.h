/* Gathers a host's memory figures: from its ring, from /proc if it publishes none, and from its
 * heap profile. That costs time, so it is done only while someone wants them. */
#ifndef EXPORTER_SOURCE_RINGS_RING_MEMORY_H
#define EXPORTER_SOURCE_RINGS_RING_MEMORY_H

#include "exporter/source/rings/checkpoint.h"
#include "exporter/source/rings/ring_dumps.h"
#include "shm/memory/reading.h"

/* Past this many distinct stacks, a host's are not counted. */
#define MEMORY_MAX_COUNTED_STACKS 16384

/* Set the first three, which are borrowed, and zero the rest. */
struct ring_memory {
	const struct ring *ring;
	const struct ring_progress *progress;
	const struct ring_dumps *dumps;

	struct memory_reading reading;
	uint32_t gatherer; /* enum memory_gatherer */
	uint64_t serial;   /* of the ring's last reading */
	uint64_t emitted_serial;
	/* CLOCK_MONOTONIC: when to gather next, and how soon a request may make us gather again. */
	uint64_t due_ns;
	uint64_t earliest_ns;
	struct interner stacks; /* a hash of each that has allocated */
};

void ring_memory_fini(struct ring_memory *memory);
void ring_memory_note_allocation(struct ring_memory *memory, const struct reader_record *record);
/* At each poll, after the lanes and the dumps. Emits the figures when they are due. */
void ring_memory_poll(struct ring_memory *memory, const struct memory_copy *copy);
/* Brings `reading` up to date for someone who asks, unless that was done a moment ago. */
void ring_memory_refresh(struct ring_memory *memory);

#endif
