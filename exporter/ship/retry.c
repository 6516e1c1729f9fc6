#include "exporter/ship/retry.h"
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

uint64_t retry_pause_end_ns(const struct retry *retry)
{
	return retry->pause_ends_ns;
}
