/* Takes the dumps of jemalloc's own profiler from a ring, to serve as the host's heap profile. */
#ifndef EXPORTER_SOURCE_RINGS_RING_DUMPS_H
#define EXPORTER_SOURCE_RINGS_RING_DUMPS_H

#include "exporter/source/jemalloc/dump_stacks.h"
#include "exporter/source/rings/ring.h"
#include "shm/ring/memory_reader.h"

/* Which warnings about jemalloc have been logged, so that each comes once for all hosts. */
struct dump_warnings {
	unsigned logged;
	/* A shell that starts the real program has no jemalloc either, so that warning waits. */
	uint64_t absent_since_ns;
	char absent_from[SEGMENT_APP_BYTES + 32];
};

/* Logs the warning that is waiting, when no more hosts will come. */
void dump_warnings_finish(struct dump_warnings *warnings);

/* Set `warnings`, and zero the rest. Free `stacks`. */
struct ring_dumps {
	struct dump_warnings *warnings;
	bool is_wanted;    /* the host was asked to use jemalloc's profiler */
	bool is_profiling; /* as far as the host knows, its dumps work */
	/* The last dump. Each stack's allocations are the total that has been emitted for it. */
	struct dump_slot slot;
	struct dump_stacks stacks;
};

/* What one stack has allocated since the dump before. */
struct dump_growth {
	const uint64_t *frames; /* as in a record. With none, it is [lost] */
	size_t depth;
	bool is_truncated;
	struct profile_values allocated;
};

/* Takes a new dump, if the ring has one. If that gives allocations, adds them to `emitted`, and
 * returns a list of `count` for free(). Otherwise returns NULL. */
struct dump_growth *ring_dumps_poll(struct ring_dumps *dumps, struct ring *ring,
				    const struct memory_copy *copy, struct profile_values *emitted,
				    size_t *count);
/* Whether the last dump gives the allocations, and not only the live heap. */
bool ring_dumps_give_allocations(const struct ring_dumps *dumps, const struct ring *ring);
/* For an ended host: warns if its final heap is unknown, or old. */
void ring_dumps_check_end(struct ring_dumps *dumps, const struct ring *ring);

#endif
