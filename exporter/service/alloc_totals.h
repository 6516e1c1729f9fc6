/*
 * All that each application has allocated since the exporter started, for /debug/pprof/allocs. A
 * scraper subtracts one answer from the next, so a total must not fall or change its stack. That is
 * why they are kept by name, which outlasts the processes and their modules. Threads' tags are left
 * out: they would have the totals grow without end.
 */
#ifndef EXPORTER_SERVICE_ALLOC_TOTALS_H
#define EXPORTER_SERVICE_ALLOC_TOTALS_H

#include "exporter/model/event.h"
#include "exporter/symbolize/naming.h"

/* Past this size, new stacks are [overflow]. */
#define ALLOC_TOTALS_MAX_BYTES ((size_t)32 << 20)
/* While they are full, the stacks that have not allocated for this long make room. */
#define ALLOC_TOTALS_IDLE_SECONDS 3600

/* Allocations that have no names yet. All zeros is empty. The drain thread fills it. */
struct new_allocs {
	MAP(struct window *); /* by application */
};

/* Takes an event of type PROFILE_ALLOC. */
void new_allocs_add(struct new_allocs *allocs, const struct event *event);
void new_allocs_fini(struct new_allocs *allocs);

/* The output thread's. Set `max_bytes`, and zero the rest. */
struct alloc_totals {
	size_t max_bytes;
	MAP(struct app_totals); /* by application */
	uint64_t checked_ns;    /* for idle stacks */
};

void alloc_totals_fini(struct alloc_totals *totals);
/* `now_ns` is on CLOCK_MONOTONIC. */
void alloc_totals_add(struct alloc_totals *totals, const struct new_allocs *allocs,
		      struct symbolizer *symbolizer, const struct rules *rules, uint64_t now_ns);
/* Adds those of `app` to `profile`, or of all for "". */
void alloc_totals_copy(const struct alloc_totals *totals, const char *app, struct profile *profile);

#endif
