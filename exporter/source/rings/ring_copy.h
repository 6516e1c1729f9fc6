/* A source that emits all that a ring holds now, and leaves the ring as it is. Snapshots,
 * post-mortems and the replay of a .ring file read rings in this way. */
#ifndef EXPORTER_SOURCE_RINGS_RING_COPY_H
#define EXPORTER_SOURCE_RINGS_RING_COPY_H

#include "exporter/sink/capture_writer.h"
#include "exporter/source/rings/exec_chain.h"
#include "exporter/source/rings/ring_folder.h"

struct ring_copy;

enum ring_origin {
	RING_FROM_FILE, /* its PID means nothing here and now, so every reading gives the same */
	RING_FROM_HOST,
};

/* Errors are those of shm/ring/reader.h. */
int ring_copy_open(int folder_fd, const char *name, enum ring_origin origin,
		   struct ring_copy **out);
/* For the ring of a live run's EVENT_HOST_ENDED, even if its file has been removed. The copy gets
 * the modules and the CPU time that the exporter's own reader knows of. */
int ring_copy_of_ended(const struct event *end, struct ring_copy **out);
void ring_copy_free(struct ring_copy *copy);
/* Only a copy from ring_copy_of_ended knows that. */
bool ring_copy_was_killed(const struct ring_copy *copy);
const struct segment_identity *ring_copy_identity(const struct ring_copy *copy);
/* Emits its events to the writer. Call it once, and for the programs of one process in their order.
 * `has_successor`: its process is known to have called exec. After an error, what came before the
 * damage is written. */
int ring_copy_write(struct ring_copy *copy, bool has_successor, struct exec_chains *chains,
		    struct capture_writer *writer);

/* All zeros is an empty list. It owns its copies. */
struct ring_copies {
	ARRAY(struct ring_copy *);
};

/* Adds a copy of each open ring, and logs those that it can't. */
void ring_copies_add_folder(struct ring_copies *copies, const struct ring_folder *folder);
/* Sorts and writes them, and logs those that are damaged. */
void ring_copies_write(struct ring_copies *copies, struct capture_writer *writer);
void ring_copies_fini(struct ring_copies *copies);

#endif
