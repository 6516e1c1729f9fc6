#include "exporter/ship/retry.h"
#include "shm/base/clock.h"

#include <sys/param.h>

#define MAX_DOUBLINGS 16

static bool may_succeed_later(struct retry *retry, const struct http_result *result)
{
	long status = result->status;

	/* OTLP forbids it for 500, but that is what Pyroscope says when its storage is unwell. */
	if (status == 500)
		return !result->is_standard_otlp &&
		       ++retry->internal_errors < RETRY_MAX_ATTEMPTS_ON_500;
	return status == 0 || status == 429 || (status >= 502 && status <= 504);
}

bool retry_after_failure(struct retry *retry, const struct http_result *result, uint64_t now_ns,
			 uint32_t random)
{
	if (!may_succeed_later(retry, result))
		return false;

	uint64_t doubled_ms = (uint64_t)RETRY_FIRST_DELAY_MS << MIN(retry->failures, MAX_DOUBLINGS);
	uint64_t half_ms = MIN(doubled_ms, RETRY_MAX_DELAY_MS) / 2;

	retry->failures++;
	retry->pause_ends_ns = now_ns + result->retry_after_ns;
	retry->back_off_ends_ns =
		retry->pause_ends_ns + (half_ms + random % (half_ms + 1)) * NS_PER_MS;
	return true;
}

void retry_hurry(struct retry *retry)
{
	retry->failures = 0;
	retry->back_off_ends_ns = 0;
}

uint64_t retry_due_ns(const struct retry *retry)
{
	return MAX(retry->back_off_ends_ns, retry->pause_ends_ns);
}
