/* Holds the requests that wait for the server, oldest first, within limits of size and age. It also
 * counts what becomes of them (delivery.h). For one thread. */
#ifndef EXPORTER_SHIP_BACKLOG_H
#define EXPORTER_SHIP_BACKLOG_H

#include "exporter/ship/delivery.h"
#include "exporter/ship/spool.h"

/* The limit for requests that have no file in the spool. */
#define BACKLOG_MAX_MEMORY_BYTES (16 << 20)

struct backlog;

/* One waiting request. A NULL batch stands for none. */
struct backlog_entry {
	struct batch *batch;
	size_t index;
};

static inline struct batch_item *backlog_item(struct backlog_entry entry)
{
	return &entry.batch->items[entry.index];
}

/* Starts with what the spool held. All is borrowed; `spool` and `delivery` may be NULL. */
struct backlog *backlog_new(const struct settings *settings, struct spool *spool,
			    struct delivery *delivery);
/* Leaves in the spool what it can, drops the rest, and logs what did not reach the server. */
void backlog_free(struct backlog *backlog);

/* Takes the batch. Past a size limit, the oldest batches are dropped. */
void backlog_add(struct backlog *backlog, struct batch *batch);
/* Drops what is too old for the server. */
void backlog_expire(struct backlog *backlog);

/* Moves `entry` to the next waiting request, oldest first. Start with all zeros. False at the end.
 */
bool backlog_next(const struct backlog *backlog, struct backlog_entry *entry);
/* The sequence number of the oldest batch; UINT64_MAX when nothing waits. */
uint64_t backlog_first_sequence(const struct backlog *backlog);
/* Marks a waiting request as deferred (see schedule.h). */
void backlog_defer(struct backlog *backlog, struct batch_item *item);
size_t backlog_deferred_count(const struct backlog *backlog);
/* How many requests it has dropped, and why it dropped the last one. */
uint64_t backlog_dropped_count(const struct backlog *backlog);
enum drop_cause backlog_last_drop_cause(const struct backlog *backlog);

/* Loads the request and puts it in flight. NULL when it is damaged, and has been dropped, or when
 * there is no descriptor or memory to read it with just now. */
const struct request *backlog_begin_attempt(struct backlog *backlog, struct backlog_entry entry);
/* NULL between attempts. */
struct batch_item *backlog_in_flight(const struct backlog *backlog);
/* Only counts the failure: the request stays in flight. */
void backlog_note_failed_attempt(struct backlog *backlog, const char *cause);
/* Each of these three ends the attempt. */
void backlog_note_delivered(struct backlog *backlog);
void backlog_note_refused(struct backlog *backlog);
void backlog_keep_waiting(struct backlog *backlog);

#endif
