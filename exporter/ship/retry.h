/* Whether a failed request is sent again, and when. Times are on CLOCK_MONOTONIC. */
#ifndef EXPORTER_SHIP_RETRY_H
#define EXPORTER_SHIP_RETRY_H

#include "exporter/ship/http.h"

#define RETRY_FIRST_DELAY_MS 250
#define RETRY_MAX_DELAY_MS 30000
/* A profile that the server can't decode also gets 500, and would get it for ever. */
#define RETRY_MAX_ATTEMPTS_ON_500 4

/* All zeros: nothing has failed. */
struct retry {
	unsigned failures;         /* since the back-off last started over */
	unsigned internal_errors;  /* answers of 500 to the present request */
	uint64_t back_off_ends_ns; /* our own choice */
	uint64_t pause_ends_ns;    /* the server's wish */
};

/* False when the request should be given up. `random` spreads exporters that fail together. */
bool retry_after_failure(struct retry *retry, const struct http_result *result, uint64_t now_ns,
			 uint32_t random);
/* Starts the back-off over. A pause that the server asked for still holds. */
void retry_hurry(struct retry *retry);
uint64_t retry_due_ns(const struct retry *retry);

#endif
