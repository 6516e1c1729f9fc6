/* Writes the spans that are worth keeping to the ring, and thins a flood of them. Ordinary threads
 * only. */
#ifndef COLLECTOR_SPANS_KEEP_H
#define COLLECTOR_SPANS_KEEP_H

#include "shm/ring/span_layout.h"

struct ended_span {
	struct span_ref ref;
	uint64_t end_ns;
	uint64_t cpu_ns;
	const uint8_t *ids;  /* may be NULL */
	const uint8_t *tags; /* those in force at its end; at most RINGPROF_TAGS_MAX_BYTES */
	size_t tag_bytes;
	const uint8_t *slot_tags; /* which override those */
	size_t slot_tag_bytes;
};

/* The calling thread must be registered. */
void span_keep(const struct ended_span *span);

#endif
