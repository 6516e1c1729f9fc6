/* Drains a ring's lanes into events, and works out how soon they must be drained again. */
#ifndef EXPORTER_SOURCE_RINGS_RING_LANES_H
#define EXPORTER_SOURCE_RINGS_RING_LANES_H

#include "exporter/source/rings/open_waits.h"
#include "exporter/source/rings/ring_memory.h"

/* Set `poll_interval_ns`, and zero the rest. */
struct ring_lanes {
	uint64_t poll_interval_ns; /* within which the next poll should come */
	/* The open window holds so much of a lane that the host will soon overwrite it. Until it
	 * does, an exporter that takes over after a crash can read those samples again. */
	bool is_filling;
	bool has_missed;       /* records were overwritten before we read them */
	bool has_unknown_type; /* a lane, or a record, of a later release was skipped */

	struct record_clock clock;
	struct open_waits waits;
	ARRAY(uint64_t) window_bytes; /* how much of each lane is in the open window */
	uint64_t resident_bytes;      /* read from the lanes, and still in our resident set */
};

void ring_lanes_fini(struct ring_lanes *lanes);
/* Emits what is new, and advances `progress`. `memory` is shown each allocation. */
int ring_lanes_drain(struct ring_lanes *lanes, struct ring *ring, struct ring_progress *progress,
		     struct ring_memory *memory);
void ring_lanes_begin_window(struct ring_lanes *lanes);

#endif
