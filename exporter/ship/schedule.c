#include "exporter/ship/schedule.h"
#include "shm/base/clock.h"
#include <sys/param.h>

#define MAX_DOUBLINGS 16

bool retry_is_worthwhile(const struct http_result *result, unsigned *internal_errors)
{
	long status = result->status;

	/* OTLP forbids a retry after 500, but Pyroscope responds with 500 when its storage fails.
	 */
	if (status == 500)
		return !result->is_standard_otlp && ++*internal_errors < RETRY_MAX_ATTEMPTS_ON_500;
	return status == 0 || status == 429 || (status >= 502 && status <= 504);
}

void retry_back_off(struct retry *retry, uint64_t pause_ns, uint64_t now_ns, uint32_t random)
{
	uint64_t doubled_ms = (uint64_t)RETRY_FIRST_DELAY_MS << MIN(retry->failures, MAX_DOUBLINGS);
	uint64_t half_ms = MIN(doubled_ms, RETRY_MAX_DELAY_MS) / 2;

	retry->failures++;
	retry->pause_ends_ns = now_ns + pause_ns;
	retry->back_off_ends_ns =
		retry->pause_ends_ns + (half_ms + random % (half_ms + 1)) * NS_PER_MS;
}

void retry_reset_back_off(struct retry *retry)
{
	retry->failures = 0;
	retry->back_off_ends_ns = 0;
}

uint64_t retry_due_ns(const struct retry *retry)
{
	return MAX(retry->back_off_ends_ns, retry->pause_ends_ns);
}

static bool is_likelier_to_pass(const struct batch_item *item, const struct batch_item *other)
{
	if (item->failures != other->failures)
		return item->failures < other->failures;
	return item->body_bytes < other->body_bytes;
}

/* The earliest time at which a deferred, or an ordinary, request is free of its Retry-After.
 * UINT64_MAX when none waits. */
static uint64_t first_release_ns(const struct backlog *backlog, bool is_deferred)
{
	uint64_t first_ns = UINT64_MAX;

	for (struct backlog_entry entry = {0}; first_ns && backlog_next(backlog, &entry);)
		if (backlog_item(entry)->is_deferred == is_deferred)
			first_ns = MIN(first_ns, backlog_item(entry)->held_until_ns);
	return first_ns;
}

/* Chooses among the deferred, or the ordinary, requests that no Retry-After holds. There must be
 * one. */
static struct backlog_entry choose(const struct backlog *backlog, bool is_deferred, bool in_order,
				   uint64_t now_ns)
{
	struct backlog_entry best = {0};

	for (struct backlog_entry entry = {0}; backlog_next(backlog, &entry);) {
		const struct batch_item *item = backlog_item(entry);

		if (item->is_deferred != is_deferred || item->held_until_ns > now_ns)
			continue;
		if (in_order)
			return entry;
		if (!best.batch || is_likelier_to_pass(item, backlog_item(best)))
			best = entry;
	}
	return best;
}

uint64_t schedule_next(const struct schedule *schedule, const struct backlog *backlog,
		       uint64_t now_ns, struct backlog_entry *next)
{
	/* Out of order, the requests with the fewest failures go first, and of those the smallest.
	 * That applies while any request is deferred, since more that are too large may be queued.
	 * It also applies right after a Retry-After, since each further failure may cost another
	 * pause. */
	bool in_order = schedule->failures_since_delivery < SCHEDULE_FAILURES_IN_ORDER &&
			backlog_deferred_count(backlog) == 0 && !schedule->got_retry_after;
	uint64_t ordinary_ns =
		MAX(retry_due_ns(&schedule->ordinary), first_release_ns(backlog, false));
	uint64_t deferred_ns = UINT64_MAX;

	if (backlog_deferred_count(backlog)) {
		deferred_ns =
			MAX(retry_due_ns(&schedule->deferred), schedule->ordinary.pause_ends_ns);
		deferred_ns = MAX(deferred_ns, first_release_ns(backlog, true));
	}
	if (ordinary_ns <= now_ns)
		*next = choose(backlog, false, in_order, now_ns);
	else if (deferred_ns <= now_ns)
		*next = choose(backlog, true, false, now_ns);
	return MIN(ordinary_ns, deferred_ns);
}

void schedule_note_delivery(struct schedule *schedule, const struct batch_item *item)
{
	schedule->ordinary = (struct retry){0};
	if (item->is_deferred)
		schedule->deferred = (struct retry){0};
	schedule->failures_since_delivery = 0;
	schedule->got_retry_after = false;
	schedule->deliveries++;
}

bool schedule_note_failure(struct schedule *schedule, struct backlog *backlog,
			   struct batch_item *item, const struct http_result *result,
			   uint64_t now_ns, uint32_t random)
{
	bool was_overtaken = item->failures >= SCHEDULE_FAILURES_IN_ORDER &&
			     item->deliveries_at_failure != schedule->deliveries;
	/* A failure to reach the server is not this request's fault, and status 500 has its own
	 * limit on attempts. */
	bool counts = result->was_sent && result->status != 500;

	if (counts && was_overtaken)
		backlog_defer(backlog, item);

	/* A Retry-After may be meant for this request alone. We apply it to all requests when it
	 * answers a request's first attempt, and another request has failed since the last
	 * delivery. */
	bool is_for_all = item->failures == 0 && schedule->failures_since_delivery > 0;
	uint64_t pause_ns = is_for_all ? MIN(result->retry_after_ns, SCHEDULE_MAX_PAUSE_NS) : 0;

	schedule->got_retry_after |= result->retry_after_ns > 0;
	item->held_until_ns = result->retry_after_ns ? now_ns + result->retry_after_ns : 0;

	if (!retry_is_worthwhile(result, &item->internal_errors))
		return false;
	retry_back_off(item->is_deferred ? &schedule->deferred : &schedule->ordinary, pause_ns,
		       now_ns, random);
	if (counts) {
		item->failures++;
		item->deliveries_at_failure = schedule->deliveries;
		schedule->failures_since_delivery++;
	}
	return true;
}

void schedule_reset_back_off(struct schedule *schedule)
{
	retry_reset_back_off(&schedule->ordinary);
	retry_reset_back_off(&schedule->deferred);
}
