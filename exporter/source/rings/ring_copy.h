/* Reads all that a ring holds now, with the exporter's accounting, and leaves it as it is. */
#ifndef EXPORTER_SOURCE_RINGS_RING_COPY_H
#define EXPORTER_SOURCE_RINGS_RING_COPY_H

#include "exporter/sink/capture_writer.h"
#include "exporter/source/rings/exec_chain.h"
#include "exporter/source/rings/ring_source.h"

struct ring_copy {
	struct host *host;
	bool was_killed;
	bool has_successor; /* its process is known to have called exec */
	struct host_commons commons;
	struct host_progress progress;
	struct host_tap tap;
	struct event_batch batch;
};

enum ring_origin {
	RING_FROM_FILE, /* its PID means nothing here and now, so every reading gives the same */
	RING_FROM_HOST,
};

/* Errors are those of shm/ring/reader.h. */
int ring_copy_open(int folder_fd, const char *name, enum ring_origin origin,
		   struct ring_copy **out);
/* For a ring that the exporter has open, even if its file has been removed. Shares the modules and
 * the CPU time that the exporter's own reader knows of. */
int ring_copy_of_host(const struct host *host, enum ring_origin origin, struct ring_copy **out);
void ring_copy_free(struct ring_copy *copy);

/* Once, and the programs of one process in their order. After an error, what came before the
 * damage is written. */
int ring_copy_write(struct ring_copy *copy, struct exec_chains *chains,
		    struct capture_writer *writer);
/* Sorts and writes them. Logs those that are damaged. */
void ring_copies_write(struct ring_copy **copies, size_t count, struct capture_writer *writer);

#endif
