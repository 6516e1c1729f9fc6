/* The hosts and the totals at one moment. It never changes once it is published. */
#ifndef EXPORTER_SERVICE_STATUS_VIEW_H
#define EXPORTER_SERVICE_STATUS_VIEW_H

#include "exporter/source/rings/ring_folder.h"

#include <urcu/urcu-bp.h>

struct live_host {
	struct segment_identity identity;
	struct reader_status status;
	struct source_tally tallies[PROFILE_INUSE];
	struct memory_reading memory;
	bool has_dumps; /* its heap profile is jemalloc's */
};

struct live_view {
	struct rcu_head rcu;
	uint64_t made_ns; /* CLOCK_MONOTONIC */
	struct source_tally
		tallies[PROFILE_INUSE]; /* by type, of every host since the start, the dead too */
	struct ring_census census;
	struct profile_values
		no_lane; /* the part of the lost CPU time that hosts could not write */
	size_t host_count;
	struct live_host hosts[];
};

/* For free(). Without `rings`, it has no hosts. */
struct live_view *live_view_new(const struct ring_folder *rings,
				const struct source_tally tallies[PROFILE_INUSE]);

#endif
