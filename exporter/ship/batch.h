/* A record of one window's requests. Their bodies are either in memory or in a file of the spool.
 */
#ifndef EXPORTER_SHIP_BATCH_H
#define EXPORTER_SHIP_BATCH_H

#include "exporter/base/memory.h"
#include "exporter/model/request.h"

#include <stdbool.h>
#include <urcu/list.h>

struct batch_item {
	uint64_t time_ns;
	uint64_t weight; /* the CPU time in it, in nanoseconds */
	uint64_t body_bytes;
	uint64_t body_off; /* in the file */
	uint64_t body_hash;
	struct request *request; /* NULL while the body is only in the file */
	enum profile_type type;  /* in a file from a later release, it may be past our table */
	bool is_done;            /* delivered or dropped */
	/* For schedule.h. They are not stored, so the next exporter starts from zero. */
	bool is_deferred;
	unsigned failures;
	unsigned internal_errors;       /* responses of 500 */
	uint64_t deliveries_at_failure; /* the schedule's count when it last failed */
	uint64_t held_until_ns;         /* by Retry-After */
};

struct batch {
	struct cds_list_head link;
	uint64_t sequence;    /* its place among the shipper's jobs */
	uint64_t file_number; /* 0 when it has no file */
	uint64_t file_bytes;
	bool expires; /* spool-max-age applies. It does not to a replay */
	bool damaged;
	int spool_error;      /* -errno if it is in memory because its file could not be written */
	size_t first_waiting; /* all items before it are done */
	ARRAY(struct batch_item);
};

struct batch *batch_new(void);
void batch_free(struct batch *batch);
/* A push_callback whose context is the batch. Takes the request. */
void batch_add(void *context, struct request *request);
/* Marks an item as delivered or dropped, and frees its body. False when no item waits any more. */
bool batch_finish_item(struct batch *batch, size_t index);

#endif
