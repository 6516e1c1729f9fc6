#include "exporter/ship/schedule.h"

#include <sys/param.h>

static bool is_likelier_to_pass(const struct batch_item *item, const struct batch_item *other)
{
	if (item->failures != other->failures)
		return item->failures < other->failures;
	return item->body_bytes < other->body_bytes;
}

/* When the first request of that kind may be sent again; UINT64_MAX when none waits. */
static uint64_t first_release_ns(struct backlog *backlog, bool is_deferred)
{
	uint64_t first_ns = UINT64_MAX;
	struct batch *batch;

	cds_list_for_each_entry (batch, &backlog->waiting, link) {
		for (size_t i = batch->first_unsettled; i < batch->count; i++) {
			const struct batch_item *item = &batch->items[i];

			if (!item->settled && item->is_deferred == is_deferred)
				first_ns = MIN(first_ns, item->held_until_ns);
			if (first_ns == 0)
				return 0;
		}
	}
	return first_ns;
}

/* Among the requests of that kind that are not held, of which there must be one. */
static struct backlog_entry find(struct backlog *backlog, bool is_deferred, bool in_order,
				 uint64_t now_ns)
{
	struct backlog_entry best = {0};
	struct batch *batch;

	cds_list_for_each_entry (batch, &backlog->waiting, link) {
		for (size_t i = batch->first_unsettled; i < batch->count; i++) {
			const struct batch_item *item = &batch->items[i];

			if (item->settled || item->is_deferred != is_deferred ||
			    item->held_until_ns > now_ns)
				continue;
			if (!best.batch || is_likelier_to_pass(item, backlog_item(best)))
				best = (struct backlog_entry){batch, i};
			if (in_order)
				return best;
		}
	}
	return best;
}

uint64_t schedule_next(const struct schedule *schedule, struct backlog *backlog, uint64_t now_ns,
		       struct backlog_entry *next)
{
	/* A request that was deferred may have many like it behind it, so the small go first.
	 * After a Retry-After, each further failure may cost a pause, so they go first at once. */
	bool in_order = schedule->failures_since_delivery < SCHEDULE_FAILURES_IN_ORDER &&
			backlog->deferred_count == 0 && !schedule->was_told_to_wait;
	uint64_t ordinary_ns =
		MAX(retry_due_ns(&schedule->ordinary), first_release_ns(backlog, false));
	uint64_t deferred_ns = UINT64_MAX;

	if (backlog->deferred_count) {
		deferred_ns =
			MAX(retry_due_ns(&schedule->deferred), schedule->ordinary.pause_ends_ns);
		deferred_ns = MAX(deferred_ns, first_release_ns(backlog, true));
	}
	if (ordinary_ns <= now_ns)
		*next = find(backlog, false, in_order, now_ns);
	else if (deferred_ns <= now_ns)
		*next = find(backlog, true, false, now_ns);
	return MIN(ordinary_ns, deferred_ns);
}

void schedule_note_delivery(struct schedule *schedule, const struct batch_item *item)
{
	schedule->ordinary = (struct retry){0};
	if (item->is_deferred)
		schedule->deferred = (struct retry){0};
	schedule->failures_since_delivery = 0;
	schedule->was_told_to_wait = false;
	schedule->deliveries++;
}

bool schedule_note_failure(struct schedule *schedule, struct backlog *backlog,
			   struct batch_item *item, const struct http_result *result,
			   uint64_t now_ns, uint32_t random)
{
	bool was_overtaken = item->failures >= SCHEDULE_FAILURES_IN_ORDER &&
			     item->deliveries_at_failure != schedule->deliveries;
	/* A server that was not reached says nothing about this request, and 500 has its own bound.
	 */
	bool counts = result->was_sent && result->status != 500;

	if (counts && was_overtaken && !item->is_deferred) {
		item->is_deferred = true;
		backlog->deferred_count++;
	}

	/* A pause may be meant for this request alone. It seems meant for all when a request gets
	 * it at its first attempt, and right after another's failure. */
	bool is_for_all = item->failures == 0 && schedule->failures_since_delivery > 0;
	struct http_result for_others = *result;

	for_others.retry_after_ns =
		is_for_all ? MIN(result->retry_after_ns, SCHEDULE_MAX_PAUSE_NS) : 0;
	schedule->was_told_to_wait |= result->retry_after_ns > 0;
	item->held_until_ns = result->retry_after_ns ? now_ns + result->retry_after_ns : 0;

	struct retry *retry = item->is_deferred ? &schedule->deferred : &schedule->ordinary;
	retry->internal_errors = item->internal_errors;
	bool again = retry_after_failure(retry, &for_others, now_ns, random);
	item->internal_errors = retry->internal_errors;
	if (again && counts) {
		item->failures++;
		item->deliveries_at_failure = schedule->deliveries;
		schedule->failures_since_delivery++;
	}
	return again;
}

void schedule_hurry(struct schedule *schedule)
{
	retry_hurry(&schedule->ordinary);
	retry_hurry(&schedule->deferred);
}
