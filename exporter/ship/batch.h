/* The requests of one window, whose bodies are either in memory or in a file of the spool. */
#ifndef EXPORTER_SHIP_BATCH_H
#define EXPORTER_SHIP_BATCH_H

#include "exporter/model/request.h"

#include <stdbool.h>
#include <urcu/list.h>

struct batch_item {
	uint64_t time_ns;
	uint64_t weight;
	uint64_t body_bytes;
	uint64_t body_off; /* in the file */
	uint64_t body_hash;
	struct request *request; /* NULL while the body is only in the file */
	enum profile_type type;
	bool settled; /* delivered or dropped */
	/* For schedule.h. They are not stored, so a successor starts afresh. */
	bool is_deferred;
	unsigned failures;
	unsigned internal_errors;
	uint64_t deliveries_at_failure;
	uint64_t held_until_ns; /* by Retry-After */
};

struct batch {
	struct cds_list_head link;
	uint64_t sequence;    /* its place among the shipper's jobs */
	uint64_t file_number; /* 0 when it has no file */
	uint64_t file_bytes;
	bool expires;
	bool damaged;
	int spool_error; /* -errno if it is in memory because its file could not be written */
	size_t first_unsettled;
	size_t count;
	size_t capacity;
	struct batch_item *items;
};

struct batch *batch_new(void);
void batch_free(struct batch *batch);
/* A push_callback whose context is the batch. Takes the request. */
void batch_add(void *context, struct request *request);
/* False when that was the last. */
bool batch_settle(struct batch *batch, size_t index);

#endif
