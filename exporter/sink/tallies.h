/* A sink that keeps running totals for `ringprof status` and /metrics. Gauges have none. */
#ifndef EXPORTER_SINK_TALLIES_H
#define EXPORTER_SINK_TALLIES_H

#include "exporter/model/event.h"

struct tally {
	struct profile_values sampled, unsampled, lost;
};

struct tallies {
	struct sink sink;
	struct tally all[PROFILE_TYPE_COUNT]; /* of every host since the start, ended ones too */
	struct profile_values no_lane;        /* the lost CPU time that hosts found no lane for */
	struct host_tallies *hosts;           /* of those that run */
};

/* It must then stay in place. */
void tallies_init(struct tallies *tallies);
void tallies_fini(struct tallies *tallies);
void tallies_of_host(const struct tallies *tallies, uint64_t serial,
		     struct tally out[PROFILE_TYPE_COUNT]);

#endif
