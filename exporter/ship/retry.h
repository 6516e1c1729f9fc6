/* Decides whether a failed request is sent again, and after what delay. Times are on
 * CLOCK_MONOTONIC. */
#ifndef EXPORTER_SHIP_RETRY_H
#define EXPORTER_SHIP_RETRY_H

#include "exporter/ship/http.h"

#define RETRY_FIRST_DELAY_MS 250
#define RETRY_MAX_DELAY_MS 30000
/* Status 500 may pass, but a profile that the server can't decode gets it every time. */
#define RETRY_MAX_ATTEMPTS_ON_500 4

/* An exponential back-off. All zeros: nothing has failed. */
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
uint64_t retry_pause_end_ns(const struct retry *retry);

#endif
