/* Turns a ring's spans into events: the records of those that have ended, and the table of those
 * that are open. */
#ifndef EXPORTER_SOURCE_RINGS_RING_SPANS_H
#define EXPORTER_SOURCE_RINGS_RING_SPANS_H

#include "exporter/source/rings/ring.h"

/* All zeros is ready for use. */
struct ring_spans {
	uint64_t read_ns; /* when the table was last read */
	uint64_t earlier_read_ns;
	size_t open_count; /* at that reading */
	bool has_read_last;
	ARRAY(struct open_span) open; /* as of this poll, if it read the table */
};

void ring_spans_fini(struct ring_spans *spans);

/* Call before the lanes are drained, so that a span which ends meanwhile is in one or the other. */
int ring_spans_read_open(struct ring_spans *spans, const struct ring *ring);
/* Call after that drain, which shows how long a host that has ended lived. An open span is emitted
 * again and again: when its age doubles, and when its host has ended. */
void ring_spans_emit_open(const struct ring_spans *spans, const struct ring *ring);

/* Emits the records of a lane of spans, and moves the cursor. */
int ring_spans_drain(struct ring *ring, uint32_t lane, struct lane_cursor *cursor);

#endif
