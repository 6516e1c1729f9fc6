/* A sink that works out which of a replay's processes have a reading of their live heap, and how
 * old it is. */
#ifndef EXPORTER_SINK_HEAP_COVERAGE_H
#define EXPORTER_SINK_HEAP_COVERAGE_H

#include "exporter/base/interner.h"
#include "exporter/model/event.h"

/* All zeros is its initial state. */
struct heap_coverage {
	MAP(struct covered_process); /* by lineage and PID */
	uint64_t last_serial;
	bool last_has_allocations;
	bool has_reading;     /* of any process */
	bool has_allocations; /* likewise */
};

void heap_coverage_fini(struct heap_coverage *coverage);
struct sink heap_coverage_sink(struct heap_coverage *coverage);

/* The memory types that no process has figures for. */
unsigned heap_coverage_unknown_types(const struct heap_coverage *coverage);
/* Warns of what is unknown, and unless `quiet` prints how old the rest is at `end_ns`. `is_cut`:
 * the user chose where the range ends. */
void heap_coverage_report(const struct heap_coverage *coverage, uint64_t end_ns, bool is_cut,
			  bool quiet);

#endif
