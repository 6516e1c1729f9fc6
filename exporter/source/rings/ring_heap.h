/* What a host has live on its heap: by its ring's table, or by its allocator's own profiler. */
#ifndef EXPORTER_SOURCE_RINGS_RING_HEAP_H
#define EXPORTER_SOURCE_RINGS_RING_HEAP_H

#include "exporter/model/window.h"
#include "exporter/source/rings/host_tap.h"

/* What one stack of an allocator's dump has allocated since the dump before. */
struct heap_growth {
	const uint64_t *frames; /* as in a record. With none, it is [lost] */
	size_t depth;
	bool is_truncated;
	struct profile_values allocated;
};

/* Puts them into the open window, and into captures. */
void host_book_growth(struct host *host, struct window *window, const struct heap_growth *stacks,
		      size_t count);

/* Adds what the host has live now, if it records that. Captures get it as a snapshot. */
void host_read_inuse(struct host *host, struct window *window);
/* The same without telling captures. */
void host_peek_inuse(struct host *host, struct window *window);
/* At each poll. Gives captures a snapshot now and then, so that a replay of any range finds one. */
void host_heap_poll(struct host *host);
/* For an ended host: adds what it held at its end, or with `is_empty` nothing. Once. */
void host_book_last_inuse(struct host *host, struct window *window, bool is_empty);

#endif
