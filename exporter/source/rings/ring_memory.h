/* A host's memory figures: from its ring, from /proc where it gathers none, and from its heap
 * profile. For the drain thread, unless said otherwise. */
#ifndef EXPORTER_SOURCE_RINGS_RING_MEMORY_H
#define EXPORTER_SOURCE_RINGS_RING_MEMORY_H

#include "exporter/model/window.h"
#include "shm/ring/memory_layout.h"

/* Past so many distinct stacks, a host's are not counted. */
#define MEMORY_MAX_COUNTED_STACKS 16384

struct host;

/* All zeros is its beginning. */
struct host_memory {
	struct memory_reading reading;
	uint32_t gatherer; /* enum memory_gatherer */
	uint64_t serial;   /* of the ring's last reading */
	uint64_t tapped_serial;
	/* CLOCK_MONOTONIC: when to look by ourselves, and how soon a request may have us do so. */
	uint64_t due_ns;
	uint64_t earliest_ns;
	struct interner stacks; /* a hash of each that has allocated */
};

void host_memory_fini(struct host_memory *memory);
/* At each poll, after the lanes. Also takes jemalloc's dumps. */
void host_memory_poll(struct host *host, struct window *window);
void host_memory_note_allocation(struct host_memory *memory, const struct reader_record *record);

/* Any thread. Someone is about to look at the figures. Without that or a capture, the exporter
 * gathers none. */
void host_memory_want(void);
/* The figures, brought up to date if they were just wanted and it is not yet `deadline_ns`. */
const struct memory_reading *host_memory_present(struct host *host, uint64_t deadline_ns);

#endif
