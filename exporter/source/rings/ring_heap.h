/* Emits readings of a host's live heap, from its ring's table or from jemalloc's dumps. The
 * functions here do nothing for a host that does not record its heap. */
#ifndef EXPORTER_SOURCE_RINGS_RING_HEAP_H
#define EXPORTER_SOURCE_RINGS_RING_HEAP_H

#include "exporter/source/rings/ring_dumps.h"

/* Set the dumps' `warnings`, and zero the rest. */
struct ring_heap {
	struct ring_dumps dumps;
	uint64_t interim_due_ns; /* CLOCK_MONOTONIC */
};

void ring_heap_fini(struct ring_heap *heap);
/* Takes a new dump from jemalloc, and emits the allocations in it that `emitted` lacks. */
void ring_heap_take_dump(struct ring_heap *heap, struct ring *ring, const struct memory_copy *copy,
			 struct profile_values *emitted);
/* Emits a reading now and then if a sink wants that, so that a replay of any time range finds
 * one. */
void ring_heap_read_if_due(struct ring_heap *heap, struct ring *ring);
/* `roles` are enum reading_role. With `is_gone` the reading is empty, as after an exec. */
void ring_heap_read(struct ring_heap *heap, struct ring *ring, unsigned roles, bool is_gone);
/* Gives the samples of a reading to this sink alone, without times. */
void ring_heap_peek(struct ring_heap *heap, struct ring *ring, const struct sink *sink);

#endif
