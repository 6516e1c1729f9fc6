/* How much of their processes' CPU time the rings of a folder stand for, paused time included. What
 * the command of `ringprof run` has used beyond that is [not profiled]. */
#ifndef EXPORTER_SOURCE_RINGS_COVERAGE_H
#define EXPORTER_SOURCE_RINGS_COVERAGE_H

#include "exporter/source/rings/ring_source.h"

#define COVERAGE_RECENT_ENDS 4096

/* How far along its process's CPU clock a closed ring came. */
struct ring_end {
	struct process_id process;
	uint64_t opened_ns;
	uint64_t reach_ns;
};

/* All zeros is ready for use. */
struct coverage {
	uint64_t closed_ns; /* the starts of all rings, and the rest of those that are closed */
	/* A host has paused or stopped profiling, and we can't tell how much time it has used
	 * since.
	 */
	bool has_chosen_gap;
	uint64_t end_count;
	struct ring_end ends[COVERAGE_RECENT_ENDS]; /* each replaces the oldest */
};

/* How far along its process's CPU clock the ring has come, with what it has yet to report. */
uint64_t coverage_reach_ns(const struct ring_source *source);
/* The ring accounts for its process's CPU clock from `from_ns` on. */
void coverage_note_start(struct coverage *coverage, const struct ring_source *source,
			 uint64_t from_ns);
void coverage_note_close(struct coverage *coverage, const struct ring_source *source);

/* At least what an open ring stands for, if it has just been read. UINT64_MAX when unknown. */
uint64_t coverage_of_open_ring_ns(const struct ring_source *source);
/* The highest reach among a process's recent ends. `start_ns` is its start, on CLOCK_BOOTTIME. */
uint64_t coverage_closed_reach_ns(const struct coverage *coverage, struct process_id process,
				  uint64_t start_ns);

#endif
