/* The requests that wait for the server, oldest first, within bounds. It keeps the counters of
 * delivery.h. One thread. */
#ifndef EXPORTER_SHIP_BACKLOG_H
#define EXPORTER_SHIP_BACKLOG_H

#include "exporter/ship/delivery.h"
#include "exporter/ship/spool.h"

/* For the requests that have no file. */
#define BACKLOG_MAX_MEMORY_BYTES (16 << 20)

/* One waiting request. A NULL batch stands for none. */
struct backlog_entry {
	struct batch *batch;
	size_t index;
};

static inline struct batch_item *backlog_item(struct backlog_entry entry)
{
	return &entry.batch->items[entry.index];
}

struct backlog {
	const struct settings *settings;
	struct spool *spool;       /* may be NULL */
	struct delivery *delivery; /* may be NULL */
	struct delivery_counters counters;
	struct cds_list_head waiting;
	struct cds_list_head foreign;
	uint64_t memory_bytes;
	struct backlog_entry in_flight; /* its batch is spared by the bounds */
	size_t deferred_count;          /* of the waiting items */
	uint64_t dropped_count;
	enum drop_cause last_cause;
	bool spool_is_failing;  /* the last batch could not be written to it */
	unsigned logged_causes; /* since the backlog was last empty */
};

/* Starts with what the spool held. All is borrowed. */
void backlog_init(struct backlog *backlog, const struct settings *settings, struct spool *spool,
		  struct delivery *delivery);
/* Leaves in the spool what it can, drops the rest, and logs what did not reach the server. */
void backlog_fini(struct backlog *backlog);

/* Takes the batch, and drops the oldest past a bound. */
void backlog_add(struct backlog *backlog, struct batch *batch);
/* Drops what is too old for the server. */
void backlog_expire(struct backlog *backlog);
/* Of the oldest batch; UINT64_MAX when nothing waits. */
uint64_t backlog_first_sequence(const struct backlog *backlog);

/* Puts the request in flight, until one of the three calls below. NULL when it is damaged, and has
 * been dropped, or when there is no descriptor or memory to read it with just now. */
const struct request *backlog_begin_attempt(struct backlog *backlog, struct backlog_entry entry);
void backlog_note_failed_attempt(struct backlog *backlog, const char *cause);
void backlog_note_delivered(struct backlog *backlog);
void backlog_note_refused(struct backlog *backlog);
void backlog_keep_waiting(struct backlog *backlog);

#endif
