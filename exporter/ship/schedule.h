/*
 * Decides which request is sent next, and when.
 *
 * Requests go oldest first. But a server may fail one request for ever, most often for its size,
 * with the same status that it gives all requests during an outage. So after a few failures the
 * other requests are tried. A request that fails again after another was delivered is *deferred*:
 * it is kept, and tried only while no other is due. Likewise a Retry-After delays the request that
 * got it, and the others only if they get one too.
 */
#ifndef EXPORTER_SHIP_SCHEDULE_H
#define EXPORTER_SHIP_SCHEDULE_H

#include "exporter/ship/backlog.h"
#include "exporter/ship/http.h"
#include "shm/base/clock.h"

#define SCHEDULE_FAILURES_IN_ORDER 3
/* The longest that one request's Retry-After delays the others. */
#define SCHEDULE_MAX_PAUSE_NS (RETRY_MAX_DELAY_MS * NS_PER_MS)

#define RETRY_FIRST_DELAY_MS 250
#define RETRY_MAX_DELAY_MS 30000
/* Status 500 may pass, but a profile that the server can't decode gets it every time. */
#define RETRY_MAX_ATTEMPTS_ON_500 4

/* An exponential back-off. */
struct retry {
	unsigned failures; /* since the back-off was last reset */
	uint64_t back_off_ends_ns;
	uint64_t pause_ends_ns; /* of the pause that the server asked for by Retry-After */
};

/* False when the request should be given up. `*internal_errors` counts its responses of 500. */
bool retry_is_worthwhile(const struct http_result *result, unsigned *internal_errors);
/* Doubles the delay, which starts after `pause_ns`. `random` adds jitter, so that exporters that
 * fail together don't retry together. */
void retry_back_off(struct retry *retry, uint64_t pause_ns, uint64_t now_ns, uint32_t random);
/* A pause that the server asked for still holds. */
void retry_reset_back_off(struct retry *retry);
uint64_t retry_due_ns(const struct retry *retry);

/* All zeros: nothing has failed. Times are on CLOCK_MONOTONIC. */
struct schedule {
	struct retry ordinary;
	struct retry deferred; /* separate, so that deferred requests delay no others */
	unsigned failures_since_delivery;
	bool got_retry_after; /* since the last delivery */
	uint64_t deliveries;
};

/* Returns when the next attempt is due, or UINT64_MAX if nothing waits. If that is not after
 * `now_ns`, it fills in `next`. */
uint64_t schedule_next(const struct schedule *schedule, const struct backlog *backlog,
		       uint64_t now_ns, struct backlog_entry *next);
void schedule_note_delivery(struct schedule *schedule, const struct batch_item *item);
/* False when the request should be given up. `random` is for retry_back_off. */
bool schedule_note_failure(struct schedule *schedule, struct backlog *backlog,
			   struct batch_item *item, const struct http_result *result,
			   uint64_t now_ns, uint32_t random);
/* A pause that the server asked for still holds. */
void schedule_reset_back_off(struct schedule *schedule);

#endif
