#include "exporter/ship/backlog.h"
#include "exporter/base/log.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK_BYTES 4096

static struct batch *first_of(const struct cds_list_head *list)
{
	return list->next == list ? NULL : cds_list_first_entry(list, struct batch, link);
}

static void add_amount(struct delivery_amount *sum, struct delivery_amount part)
{
	sum->requests += part.requests;
	sum->bytes += part.bytes;
	sum->cpu_ns += part.cpu_ns;
	sum->wall_requests += part.wall_requests;
	sum->memory_requests += part.memory_requests;
}

static struct delivery_amount amount_of(const struct batch_item *item)
{
	return (struct delivery_amount){1, item->body_bytes, item->weight,
					item->type == PROFILE_WALL,
					item->type == PROFILE_ALLOC || item->type == PROFILE_INUSE};
}

static uint64_t room_of(const struct batch *batch)
{
	uint64_t bytes = sizeof *batch + batch->capacity * sizeof *batch->items;

	if (batch->file_number)
		return (batch->file_bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
	for (size_t i = 0; i < batch->count; i++)
		bytes += sizeof(struct request) + batch->items[i].body_bytes;
	return bytes;
}

static uint64_t *pool_of(struct backlog *backlog, const struct batch *batch)
{
	return batch->file_number ? &backlog->counters.spool_bytes : &backlog->memory_bytes;
}

static void publish(const struct backlog *backlog)
{
	if (backlog->delivery)
		delivery_publish(backlog->delivery, &backlog->counters);
}

static void count_in(struct backlog *backlog, const struct batch *batch)
{
	*pool_of(backlog, batch) += room_of(batch);

	struct delivery_counters *counters = &backlog->counters;
	for (size_t i = 0; i < batch->count; i++)
		if (!batch->items[i].settled)
			add_amount(&counters->waiting, amount_of(&batch->items[i]));
	publish(backlog);
}

/* `cause` is DROP_CAUSE_COUNT for a delivery. False when that was the batch's last request. */
static bool settle(struct backlog *backlog, struct batch *batch, size_t index,
		   enum drop_cause cause)
{
	struct delivery_amount amount = amount_of(&batch->items[index]);
	bool delivered = cause == DROP_CAUSE_COUNT;

	backlog->deferred_count -= batch->items[index].is_deferred;
	if (!delivered) {
		backlog->dropped_count++;
		backlog->last_cause = cause;
	}

	bool more = batch_settle(batch, index);
	if (!more) {
		*pool_of(backlog, batch) -= room_of(batch);
		if (batch->file_number)
			spool_remove(backlog->spool, batch);
		cds_list_del(&batch->link);
		batch_free(batch);
	}

	struct delivery_counters *counters = &backlog->counters;
	add_amount(&counters->waiting,
		   (struct delivery_amount){-amount.requests, -amount.bytes, -amount.cpu_ns,
					    -amount.wall_requests, -amount.memory_requests});
	add_amount(delivered ? &counters->delivered : &counters->dropped[cause], amount);
	if (delivered)
		counters->last_delivery_ns = clock_ns(CLOCK_REALTIME);
	publish(backlog);
	return more;
}

static void drop_batch(struct backlog *backlog, struct batch *batch, enum drop_cause cause)
{
	while (settle(backlog, batch, batch->first_unsettled, cause))
		continue;
}

static bool is_news(struct backlog *backlog, enum drop_cause cause)
{
	bool known = backlog->logged_causes & 1U << cause;

	backlog->logged_causes |= 1U << cause;
	return !known;
}

/* The batch in flight is spared, and so is the newest. */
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

static void enforce_bounds(struct backlog *backlog)
{
	struct batch *oldest;

	while (backlog->spool && backlog->counters.spool_bytes > backlog->spool->max_bytes &&
	       (oldest = oldest_to_drop(backlog, true))) {
		if (is_news(backlog, DROP_SPOOL_FULL))
			log_message(LOG_WARNING,
				    "%s has reached its bound of %" PRIu64
				    " KiB (spool-max); dropping the oldest profiles",
				    backlog->spool->path, backlog->spool->max_bytes >> 10);
		drop_batch(backlog, oldest, DROP_SPOOL_FULL);
	}
	while (backlog->memory_bytes > BACKLOG_MAX_MEMORY_BYTES &&
	       (oldest = oldest_to_drop(backlog, false))) {
		enum drop_cause cause = oldest->spool_error ? DROP_DISK_FULL : DROP_SPOOL_FULL;

		if (is_news(backlog, cause))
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
		if (is_news(backlog, DROP_TOO_OLD))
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
		count_in(backlog, batch);
	}
}

void backlog_init(struct backlog *backlog, const struct settings *settings, struct spool *spool,
		  struct delivery *delivery)
{
	*backlog = (struct backlog){.settings = settings, .spool = spool, .delivery = delivery};
	CDS_INIT_LIST_HEAD(&backlog->waiting);
	CDS_INIT_LIST_HEAD(&backlog->foreign);
	if (!spool)
		return;
	backlog->counters.spool_max_bytes = spool->max_bytes;
	/* What a damaged file held is unknown, but it was at least one request. */
	backlog->counters.dropped[DROP_DAMAGED].requests = spool->damaged_count;
	publish(backlog);
	adopt(backlog, &spool->found, &backlog->waiting);
	adopt(backlog, &spool->foreign, &backlog->foreign);
	backlog_expire(backlog);
	enforce_bounds(backlog);
}

static void log_outcome(const struct backlog *backlog, struct delivery_amount left)
{
	const struct delivery_counters *counters = &backlog->counters;
	struct delivery_amount dropped = {0};
	char causes[DROP_CAUSE_COUNT * 48] = "";
	int length = 0;

	for (enum drop_cause cause = 0; cause < DROP_CAUSE_COUNT; cause++) {
		add_amount(&dropped, counters->dropped[cause]);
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

void backlog_fini(struct backlog *backlog)
{
	struct delivery_amount left = {0};
	struct batch *batch, *next;

	cds_list_for_each_entry_safe (batch, next, &backlog->foreign, link)
		batch_free(batch);
	while ((batch = first_of(&backlog->waiting))) {
		if (!batch->file_number || !backlog->spool->outlives_exporter) {
			drop_batch(backlog, batch,
				   batch->spool_error ? DROP_DISK_FULL : DROP_AT_EXIT);
			continue;
		}
		for (size_t i = 0; i < batch->count; i++)
			if (!batch->items[i].settled)
				add_amount(&left, amount_of(&batch->items[i]));
		cds_list_del(&batch->link);
		batch_free(batch);
	}
	log_outcome(backlog, left);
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
	count_in(backlog, batch);
	enforce_bounds(backlog);
}

uint64_t backlog_first_sequence(const struct backlog *backlog)
{
	const struct batch *batch = first_of(&backlog->waiting);

	return batch ? batch->sequence : UINT64_MAX;
}

static void settle_in_flight(struct backlog *backlog, enum drop_cause cause)
{
	struct backlog_entry entry = backlog->in_flight;
	bool is_last = entry.batch->first_unsettled + 1 == entry.batch->count;

	backlog->in_flight.batch = NULL;
	if (entry.batch->file_number && !is_last)
		spool_mark(backlog->spool, entry.batch, entry.index);
	settle(backlog, entry.batch, entry.index, cause);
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
	settle_in_flight(backlog, DROP_DAMAGED);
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
	settle_in_flight(backlog, DROP_CAUSE_COUNT);
	if (!first_of(&backlog->waiting))
		backlog->logged_causes = 0;
}

void backlog_note_refused(struct backlog *backlog)
{
	settle_in_flight(backlog, DROP_REFUSED);
}

void backlog_keep_waiting(struct backlog *backlog)
{
	struct batch_item *item = backlog_item(backlog->in_flight);

	/* In a long outage every request has its turn, and the spool must not end up in memory. */
	if (backlog->in_flight.batch->file_number) {
		free(item->request);
		item->request = NULL;
	}
	backlog->in_flight.batch = NULL;
}
