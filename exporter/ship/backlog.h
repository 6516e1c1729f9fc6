/* The requests that wait for the server, oldest first, within bounds. It keeps the counters of
 * delivery.h. One thread. */
#ifndef EXPORTER_SHIP_BACKLOG_H
#define EXPORTER_SHIP_BACKLOG_H

#include "exporter/ship/delivery.h"
#include "exporter/ship/spool.h"

/* For the requests that have no file. */
#define BACKLOG_MAX_MEMORY_BYTES (16 << 20)

struct backlog {
	const struct settings *settings;
	struct spool *spool; /* may be NULL */
	struct cds_list_head waiting;
	struct cds_list_head foreign;
	uint64_t spool_bytes;
	uint64_t memory_bytes;
	bool first_in_flight; /* set by the user: the oldest batch is then spared */
	uint64_t turn;        /* changes whenever another request is the oldest */
	uint64_t dropped_count;
	enum drop_cause last_cause;
	unsigned logged_causes; /* since the backlog was last empty */
};

/* Starts with what the spool held. Both are borrowed. */
void backlog_init(struct backlog *backlog, const struct settings *settings, struct spool *spool);
/* Leaves in the spool what it can, drops the rest, and logs what did not reach the server. */
void backlog_fini(struct backlog *backlog);

/* Takes the batch, and drops the oldest past a bound. */
void backlog_add(struct backlog *backlog, struct batch *batch);
/* Drops what is too old for the server. */
void backlog_expire(struct backlog *backlog);
/* Of the oldest batch; UINT64_MAX when nothing waits. */
uint64_t backlog_first_sequence(const struct backlog *backlog);

/* The oldest request, which stays in place. NULL when there is none, or no descriptor or memory to
 * read it with just now. */
const struct request *backlog_first(struct backlog *backlog);
void backlog_first_delivered(struct backlog *backlog);
void backlog_first_refused(struct backlog *backlog);

#endif
