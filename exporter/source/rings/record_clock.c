#include "exporter/source/rings/record_clock.h"
#include "shm/base/clock.h"

#include <stdbool.h>
#include <sys/param.h>

#define SLACK_NS (2 * NS_PER_SECOND)
#define AGREEMENT_NS (60 * NS_PER_SECOND)

static bool is_possible(struct record_clock *clock, uint64_t ring_start_ns, uint64_t time_ns)
{
	if (time_ns > clock->latest_ns) {
		uint64_t now_ns = clock_ns(CLOCK_REALTIME);

		/* A ring that starts in the future is from a machine whose clock is ahead of ours.
		 */
		clock->latest_ns = ring_start_ns > now_ns ? INT64_MAX : now_ns + SLACK_NS;
	}
	return time_ns <= clock->latest_ns && time_ns + SLACK_NS >= ring_start_ns;
}

uint64_t record_clock_check(struct record_clock *clock, uint64_t ring_start_ns, uint64_t time_ns)
{
	uint64_t step_ns = MAX(time_ns, clock->previous_ns) - MIN(time_ns, clock->previous_ns);
	bool agrees = clock->previous_ns && step_ns < AGREEMENT_NS;

	if (time_ns == 0)
		return 0;
	clock->previous_ns = time_ns;
	if (agrees || is_possible(clock, ring_start_ns, time_ns))
		clock->trusted_ns = time_ns;
	return clock->trusted_ns ? clock->trusted_ns : ring_start_ns;
}
