/* The time range of a replay: as users give it, and resolved against a recording. */
#ifndef EXPORTER_SOURCE_FILES_TIME_RANGE_H
#define EXPORTER_SOURCE_FILES_TIME_RANGE_H

#include <stdbool.h>
#include <stdint.h>

/* A moment, as users give it. */
struct replay_time {
	enum {
		REPLAY_TIME_UNSET,
		REPLAY_TIME_ABSOLUTE, /* CLOCK_REALTIME */
		REPLAY_TIME_AFTER_START,
		REPLAY_TIME_BEFORE_END,
		REPLAY_TIME_OF_DAY, /* since midnight, on a day of the recording */
	} kind;
	uint64_t ns;
	bool has_zone;     /* a time of day is local without one */
	long zone_seconds; /* east of UTC */
};

/* On CLOCK_REALTIME. Both ends are included. */
struct time_range {
	uint64_t from_ns;
	uint64_t to_ns;
};

#define TIME_RANGE_ALL ((struct time_range){0, UINT64_MAX})

/* `recorded` is the range that the recording covers. */
struct time_range time_range_resolve(struct replay_time from, struct replay_time to,
				     struct time_range recorded);

#endif
