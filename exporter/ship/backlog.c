#include "exporter/ship/backlog.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK_BYTES 4096

struct backlog {
	const struct settings *settings;
	struct spool *spool;
	struct delivery *delivery;
	struct delivery_counters counters;
	struct cds_list_head waiting;
	struct cds_list_head
		foreign; /* files for another destination: never sent, but they take room */
	uint64_t memory_bytes;
	struct backlog_entry in_flight; /* its batch is never dropped for size or age */
	size_t deferred_count;
	uint64_t dropped_count;
	enum drop_cause last_drop_cause;
	bool spool_is_failing;  /* the last batch could not be written to it */
	unsigned logged_causes; /* a bit for each drop_cause logged since the backlog was last empty
				 */
};

static struct batch *first_of(const struct cds_list_head *list)
{
	return list->next == list ? NULL : cds_list_first_entry(list, struct batch, link);
}

static struct delivery_amount amount_of(const struct batch_item *item)
{
	return delivery_of_request(item->type, item->body_bytes, item->weight);
}

static void add_waiting_items(struct delivery_amount *sum, const struct batch *batch)
{
	for (size_t i = 0; i < batch->count; i++) {
		struct delivery_amount amount = amount_of(&batch->items[i]);

		if (!batch->items[i].is_done)
			delivery_add(sum, &amount);
	}
}

/* What the batch takes up on disk, or in memory if it has no file. */
static uint64_t size_of(const struct batch *batch)
{
	uint64_t bytes = sizeof *batch + batch->capacity * sizeof *batch->items;

	if (batch->file_number)
		return (batch->file_bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
	for (size_t i = 0; i < batch->count; i++)
		bytes += sizeof(struct request) + batch->items[i].body_bytes;
	return bytes;
}

static uint64_t *total_for(struct backlog *backlog, const struct batch *batch)
{
	return batch->file_number ? &backlog->counters.spool_bytes : &backlog->memory_bytes;
}

static void publish(const struct backlog *backlog)
{
	if (backlog->delivery)
		delivery_publish(backlog->delivery, &backlog->counters);
}

static void account_for(struct backlog *backlog, const struct batch *batch)
{
	*total_for(backlog, batch) += size_of(batch);
	add_waiting_items(&backlog->counters.waiting, batch);
	publish(backlog);
}

/* Counts a request as dropped for `cause`, or as delivered if that is DROP_CAUSE_COUNT. Returns
 * false when it was the batch's last request, and the batch has been freed. */
static bool finish_request(struct backlog *backlog, struct batch *batch, size_t index,
			   enum drop_cause cause)
{
	struct delivery_amount amount = amount_of(&batch->items[index]);
	bool delivered = cause == DROP_CAUSE_COUNT;

	backlog->deferred_count -= batch->items[index].is_deferred;
	if (!delivered) {
		backlog->dropped_count++;
		backlog->last_drop_cause = cause;
	}

	bool more = batch_finish_item(batch, index);
	if (!more) {
		*total_for(backlog, batch) -= size_of(batch);
		if (batch->file_number)
			spool_remove(backlog->spool, batch);
		cds_list_del(&batch->link);
		batch_free(batch);
	}

	struct delivery_counters *counters = &backlog->counters;
	delivery_subtract(&counters->waiting, &amount);
	delivery_add(delivered ? &counters->delivered : &counters->dropped[cause], &amount);
	if (delivered)
		counters->last_delivery_ns = clock_ns(CLOCK_REALTIME);
	publish(backlog);
	return more;
}

static void drop_batch(struct backlog *backlog, struct batch *batch, enum drop_cause cause)
{
	while (finish_request(backlog, batch, batch->first_waiting, cause))
		continue;
}

static bool should_log(struct backlog *backlog, enum drop_cause cause)
{
	bool was_logged = backlog->logged_causes & 1U << cause;

	backlog->logged_causes |= 1U << cause;
	return !was_logged;
}

/* Files for another destination go first. The batch in flight and the newest are never chosen. */
static struct batch *oldest_to_drop(struct backlog *backlog, bool with_file)
{
	struct batch *batch;

	if (with_file && first_of(&backlog->foreign))
		return first_of(&backlog->foreign);
	cds_list_for_each_entry (batch, &backlog->waiting, link)
		if ((batch->file_number != 0) == with_file &&
		    batch->link.next != &backlog->waiting && batch != backlog->in_flight.batch)
			return batch;
	return NULL;
}

static void enforce_limits(struct backlog *backlog)
{
	struct batch *oldest;

	while (backlog->spool && backlog->counters.spool_bytes > backlog->spool->max_bytes &&
	       (oldest = oldest_to_drop(backlog, true))) {
		if (should_log(backlog, DROP_SPOOL_FULL))
			log_message(LOG_WARNING,
				    "%s has reached its bound of %" PRIu64
				    " KiB (spool-max); dropping the oldest profiles",
				    backlog->spool->path, backlog->spool->max_bytes >> 10);
		drop_batch(backlog, oldest, DROP_SPOOL_FULL);
	}
	while (backlog->memory_bytes > BACKLOG_MAX_MEMORY_BYTES &&
	       (oldest = oldest_to_drop(backlog, false))) {
		enum drop_cause cause = oldest->spool_error ? DROP_DISK_FULL : DROP_SPOOL_FULL;

		if (should_log(backlog, cause))
			log_message(LOG_WARNING,
				    "over %d MiB of profiles wait in memory for %s; dropping the "
				    "oldest",
				    BACKLOG_MAX_MEMORY_BYTES >> 20, backlog->settings->server);
		drop_batch(backlog, oldest, cause);
	}
}

static void expire_list(struct backlog *backlog, struct cds_list_head *list)
{
	uint64_t max_age_ns = backlog->settings->spool_max_age_ns;
	uint64_t now_ns = clock_ns(CLOCK_REALTIME);
	struct batch *batch;

	while ((batch = first_of(list)) && batch != backlog->in_flight.batch && batch->expires &&
	       batch->items[0].time_ns < now_ns && now_ns - batch->items[0].time_ns > max_age_ns) {
		if (should_log(backlog, DROP_TOO_OLD))
			log_message(LOG_WARNING,
				    "dropping profiles that are older than %.0f s (spool-max-age)",
				    (double)max_age_ns / NS_PER_SECOND);
		drop_batch(backlog, batch, DROP_TOO_OLD);
	}
}

void backlog_expire(struct backlog *backlog)
{
	expire_list(backlog, &backlog->foreign);
	expire_list(backlog, &backlog->waiting);
}

static void adopt(struct backlog *backlog, struct cds_list_head *from, struct cds_list_head *to)
{
	struct batch *batch;

	while ((batch = first_of(from))) {
		cds_list_del(&batch->link);
		cds_list_add_tail(&batch->link, to);
		account_for(backlog, batch);
	}
}

struct backlog *backlog_new(const struct settings *settings, struct spool *spool,
			    struct delivery *delivery)
{
	struct backlog *backlog =
		MEMORY_NEW(backlog, .settings = settings, .spool = spool, .delivery = delivery);

	CDS_INIT_LIST_HEAD(&backlog->waiting);
	CDS_INIT_LIST_HEAD(&backlog->foreign);
	if (!spool)
		return backlog;
	backlog->counters.spool_max_bytes = spool->max_bytes;
	/* What a damaged file held is unknown, but it was at least one request. */
	backlog->counters.dropped[DROP_DAMAGED].requests = spool->damaged_count;
	publish(backlog);
	adopt(backlog, &spool->found, &backlog->waiting);
	adopt(backlog, &spool->foreign, &backlog->foreign);
	backlog_expire(backlog);
	enforce_limits(backlog);
	return backlog;
}

static void log_outcome(const struct backlog *backlog, struct delivery_amount left)
{
	const struct delivery_counters *counters = &backlog->counters;
	struct delivery_amount dropped = {0};
	char causes[DROP_CAUSE_COUNT * 48] = "";
	int length = 0;

	for (enum drop_cause cause = 0; cause < DROP_CAUSE_COUNT; cause++) {
		delivery_add(&dropped, &counters->dropped[cause]);
		length += snprintf(causes + length, sizeof causes - (size_t)length, " %s=%" PRIu64,
				   drop_cause_name(cause), counters->dropped[cause].cpu_ns);
	}
	if (dropped.requests)
		log_message(LOG_ERROR, "%" PRIu64 " profile%s (%s) did not reach %s",
			    dropped.requests, dropped.requests == 1 ? "" : "s",
			    delivery_describe(dropped).text, backlog->settings->server);
	if (left.requests)
		log_message(LOG_WARNING,
			    "%" PRIu64 " profile%s (%s) did not reach %s yet; the next exporter "
			    "with the spool %s will try again",
			    left.requests, left.requests == 1 ? "" : "s",
			    delivery_describe(left).text, backlog->settings->server,
			    backlog->spool->path);
	log_message(LOG_INFO, "CPU nanoseconds: delivered=%" PRIu64 " waiting=%" PRIu64 "%s",
		    counters->delivered.cpu_ns, counters->waiting.cpu_ns, causes);
}

void backlog_free(struct backlog *backlog)
{
	struct delivery_amount left = {0};
	struct batch *batch, *next;

	if (!backlog)
		return;
	cds_list_for_each_entry_safe (batch, next, &backlog->foreign, link)
		batch_free(batch);
	while ((batch = first_of(&backlog->waiting))) {
		if (!batch->file_number || !backlog->spool->outlives_exporter) {
			drop_batch(backlog, batch,
				   batch->spool_error ? DROP_DISK_FULL : DROP_AT_EXIT);
			continue;
		}
		add_waiting_items(&left, batch);
		cds_list_del(&batch->link);
		batch_free(batch);
	}
	log_outcome(backlog, left);
	free(backlog);
}

static void note_spool_failure(struct backlog *backlog, int error)
{
	struct delivery_counters *counters = &backlog->counters;

	snprintf(counters->last_error, sizeof counters->last_error,
		 "can't write to the spool %.300s: %s", backlog->spool->path, strerror(-error));
	if (!backlog->spool_is_failing)
		log_message(LOG_WARNING, "%s. Profiles wait in memory meanwhile",
			    counters->last_error);
	counters->last_error_ns = clock_ns(CLOCK_REALTIME);
	counters->spool_write_failures++;
}

void backlog_add(struct backlog *backlog, struct batch *batch)
{
	if (batch->spool_error)
		note_spool_failure(backlog, batch->spool_error);
	backlog->spool_is_failing = batch->spool_error != 0;
	cds_list_add_tail(&batch->link, &backlog->waiting);
	account_for(backlog, batch);
	enforce_limits(backlog);
}

bool backlog_next(const struct backlog *backlog, struct backlog_entry *entry)
{
	struct batch *batch = entry->batch;

	for (size_t i = entry->index + 1; batch && i < batch->count; i++) {
		if (!batch->items[i].is_done) {
			entry->index = i;
			return true;
		}
	}

	/* Every batch in the list has a request that waits. */
	struct cds_list_head *link = batch ? batch->link.next : backlog->waiting.next;
	if (link == &backlog->waiting)
		return false;
	batch = cds_list_entry(link, struct batch, link);
	*entry = (struct backlog_entry){batch, batch->first_waiting};
	return true;
}

void backlog_defer(struct backlog *backlog, struct batch_item *item)
{
	backlog->deferred_count += !item->is_deferred;
	item->is_deferred = true;
}

size_t backlog_deferred_count(const struct backlog *backlog)
{
	return backlog->deferred_count;
}

uint64_t backlog_dropped_count(const struct backlog *backlog)
{
	return backlog->dropped_count;
}

enum drop_cause backlog_last_drop_cause(const struct backlog *backlog)
{
	return backlog->last_drop_cause;
}

struct batch_item *backlog_in_flight(const struct backlog *backlog)
{
	return backlog->in_flight.batch ? backlog_item(backlog->in_flight) : NULL;
}

uint64_t backlog_first_sequence(const struct backlog *backlog)
{
	const struct batch *batch = first_of(&backlog->waiting);

	return batch ? batch->sequence : UINT64_MAX;
}

static void finish_in_flight(struct backlog *backlog, enum drop_cause cause)
{
	struct backlog_entry entry = backlog->in_flight;
	bool is_last = entry.batch->first_waiting + 1 == entry.batch->count;

	backlog->in_flight.batch = NULL;
	if (entry.batch->file_number && !is_last)
		spool_mark_done(backlog->spool, entry.batch, entry.index);
	finish_request(backlog, entry.batch, entry.index, cause);
}

const struct request *backlog_begin_attempt(struct backlog *backlog, struct backlog_entry entry)
{
	const struct batch_item *item = backlog_item(entry);
	int result = item->request ? 0 : spool_load(backlog->spool, entry.batch, entry.index);

	if (result == -EMFILE || result == -ENFILE || result == -ENOMEM)
		return NULL;
	backlog->in_flight = entry;
	if (result == 0)
		return item->request;
	entry.batch->damaged = true;
	finish_in_flight(backlog, DROP_DAMAGED);
	return NULL;
}

void backlog_note_failed_attempt(struct backlog *backlog, const char *cause)
{
	struct delivery_counters *counters = &backlog->counters;

	snprintf(counters->last_error, sizeof counters->last_error, "%s", cause);
	counters->last_error_ns = clock_ns(CLOCK_REALTIME);
	counters->failed_attempts++;
	publish(backlog);
}

void backlog_note_delivered(struct backlog *backlog)
{
	finish_in_flight(backlog, DROP_CAUSE_COUNT);
	if (!first_of(&backlog->waiting))
		backlog->logged_causes = 0;
}

void backlog_note_refused(struct backlog *backlog)
{
	finish_in_flight(backlog, DROP_REFUSED);
}

void backlog_keep_waiting(struct backlog *backlog)
{
	struct batch_item *item = backlog_item(backlog->in_flight);

	/* In a long outage every request is tried in time. Keeping their bodies would load the
	 * whole spool into memory. */
	if (backlog->in_flight.batch->file_number) {
		free(item->request);
		item->request = NULL;
	}
	backlog->in_flight.batch = NULL;
}
