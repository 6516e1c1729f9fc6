/* What a host has live on its heap: by its ring's table, or by its allocator's own profiler. */
#ifndef EXPORTER_READ_HOST_HEAP_H
#define EXPORTER_READ_HOST_HEAP_H

#include "exporter/aggregate/window.h"
#include "exporter/read/host_tap.h"

/* One stack of an allocator's dump. */
struct heap_stack {
	/* Absolute, leaf first, and inside their instructions: return addresses less 1. Those in no
	 * module that the ring lists are taken for generated code. */
	const uint64_t *addresses;
	size_t depth;
	struct profile_values inuse;     /* objects and bytes, unbiased */
	struct profile_values allocated; /* likewise, since the report before */
};

/* The latest report. All zeros is none. */
struct heap_report {
	bool is_given;
	struct interner stacks;       /* frames as in a ring */
	struct profile_values *inuse; /* by stack id */
	size_t capacity;
};

void heap_report_fini(struct heap_report *report);
/* `copy` must be empty. */
void heap_report_copy(struct heap_report *copy, const struct heap_report *report);

/* Takes a whole dump, on the drain thread. What was allocated goes into the open window, and into
 * captures. What is in use replaces the report before, and stands in for the ring's table from now
 * on. The ring must say that it records the heap. `stacks` are borrowed for the call. */
void host_report_heap(struct host *host, struct window *window, const struct heap_stack *stacks,
		      size_t count);

/* Adds what the host has live now, if it records that. Captures get it as a snapshot. */
void host_read_inuse(struct host *host, struct window *window);
/* The same without telling captures. */
void host_peek_inuse(struct host *host, struct window *window);
/* For an ended host: adds what it held at its end, which after an exec is nothing. Once. */
void host_book_last_inuse(struct host *host, struct window *window, enum host_ending ending);

#endif
