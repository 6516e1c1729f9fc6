/* Which of a replay's processes have a reading of their live heap, and how old it is. */
#ifndef EXPORTER_SINK_HEAP_COVERAGE_H
#define EXPORTER_SINK_HEAP_COVERAGE_H

#include "exporter/capture/sample_decoder.h"

/* All zeros is its initial state. */
struct inuse_coverage {
	struct interner processes;
	struct covered_process *items; /* by their id */
	size_t capacity;
	uint64_t last_serial;
	bool last_has_allocations;
	bool has_reading;     /* of any process */
	bool has_allocations; /* likewise */
};

void inuse_coverage_fini(struct inuse_coverage *coverage);
/* For each event of the walk. */
void inuse_coverage_note(struct inuse_coverage *coverage, const struct decoded_event *event);
/* The memory types that no process has a reading of. */
unsigned inuse_coverage_unknown_types(const struct inuse_coverage *coverage);
/* Warns of what is unknown, and unless `quiet` tells how old the rest is at `end_ns`. `is_cut`: the
 * user chose where the range ends. */
void inuse_coverage_report(const struct inuse_coverage *coverage, uint64_t end_ns, bool is_cut,
			   bool quiet);

#endif
