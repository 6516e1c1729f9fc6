/* The sink that cuts a replay's events into windows by their own times, as the clock does in a live
 * run, and passes them to the publisher. */
#ifndef EXPORTER_REPLAY_REPLAY_WINDOWS_H
#define EXPORTER_REPLAY_REPLAY_WINDOWS_H

#include "exporter/output/publisher.h"

/* Set the first five, and zero the rest. */
struct replay_windows {
	struct publisher *publisher;
	uint64_t start_ns;    /* of the recording */
	uint64_t from_ns;     /* a final heap reading from before this is dated to it */
	uint64_t interval_ns; /* 0 without a server: windows then close only when they are full */
	bool has_timeline;
	bool has_trace;

	struct window *window;
	uint32_t window_number;
	uint64_t nonce;
	bool has_intervals;
	/* The window before, or NULL. A wait's record comes up to a second after its start, so
	 * that window stays open for the part that lies within it. */
	struct window *previous;
	uint64_t previous_nonce;
	struct known_stack *known_stacks;
	struct window *readings; /* those of one interval, or NULL */
	uint64_t readings_interval;
};

/* It must then stay in place. */
struct sink replay_windows_open(struct replay_windows *windows);
/* The next events are from about this time, so close the window if that is another interval. */
void replay_windows_advance(struct replay_windows *windows, uint64_t time_ns);
/* Publishes what is left. */
void replay_windows_close(struct replay_windows *windows);
void replay_windows_fini(struct replay_windows *windows);

#endif
