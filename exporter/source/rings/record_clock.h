/* Checks the timestamps of one ring's records. A single wrong one, from a stray write or a glitch
 * of the clock, would stretch the time span of every profile and capture that it is in. */
#ifndef EXPORTER_SOURCE_RINGS_RECORD_CLOCK_H
#define EXPORTER_SOURCE_RINGS_RECORD_CLOCK_H

#include <stdint.h>

/* All zeros is its initial state. Times are on CLOCK_REALTIME. */
struct record_clock {
	uint64_t latest_ns;   /* no record can be later, as of the last look at our clock */
	uint64_t previous_ns; /* of the last record, right or wrong */
	uint64_t trusted_ns;  /* of the last record that was right */
};

/* Returns `time_ns`, or the last trusted time if it lies before the ring's start or in the future.
 * If the record before agrees with it, the clock was set, and it stands. */
uint64_t record_clock_check(struct record_clock *clock, uint64_t ring_start_ns, uint64_t time_ns);

#endif
