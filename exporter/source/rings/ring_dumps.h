/* Takes the dumps of jemalloc's own profiler from a host's ring, as its heap profile. */
#ifndef EXPORTER_SOURCE_RINGS_RING_DUMPS_H
#define EXPORTER_SOURCE_RINGS_RING_DUMPS_H

#include "exporter/model/window.h"
#include "exporter/source/jemalloc/dump_stacks.h"
#include "shm/ring/memory_reader.h"

struct host;

/* All zeros is before the first. */
struct host_dump {
	bool is_wanted;
	bool is_profiling; /* as far as the host knows, its dumps work */
	struct dump_slot slot;
	/* What each stack has allocated is as much as was booked for it. */
	struct dump_stacks stacks;
};

/* What the exporter has said of its hosts' jemalloc, so that it says each thing once. */
struct dump_remarks {
	unsigned made;
	/* A shell that starts the real program has no jemalloc either, so this one waits. */
	uint64_t absent_since_ns;
	char absent_from[SEGMENT_APP_BYTES + 32];
};

void host_dump_poll(struct host *host, struct window *window, const struct memory_copy *copy);
/* Whether its last dump tells what it has allocated, too. */
bool host_dump_gives_allocations(const struct host *host);
/* For an ended host: says if what it had in use at its end is unknown. */
void host_dump_remark_on_end(struct host *host);
void host_dump_fini(struct host_dump *dump);
/* When no more hosts will come. */
void dump_remarks_finish(struct dump_remarks *remarks);

#endif
