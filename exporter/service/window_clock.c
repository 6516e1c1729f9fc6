#include "exporter/service/window_clock.h"
#include "shm/base/clock.h"

static uint64_t whole_ms(uint64_t time_ns)
{
	return time_ns - time_ns % NS_PER_MS;
}

void window_clock_init(struct window_clock *clock, uint64_t real_ns, uint64_t monotonic_ns,
		       uint64_t not_before_ns)
{
	clock->last_end_ns = whole_ms(real_ns) > not_before_ns ? whole_ms(real_ns) : not_before_ns;
	clock->opened_ns = monotonic_ns;
}

void window_clock_close(struct window_clock *clock, uint64_t real_ns, uint64_t monotonic_ns,
			uint64_t *start_ns, uint64_t *end_ns)
{
	uint64_t elapsed_ns = monotonic_ns - clock->opened_ns;

	/* A step forward leaves a gap. After a step back, windows shrink to a millisecond until the
	 * clock has caught up; keeping their length would leave them in the future for good. */
	*start_ns = clock->last_end_ns;
	if (real_ns > *start_ns + elapsed_ns + NS_PER_SECOND)
		*start_ns = whole_ms(real_ns - elapsed_ns);
	*end_ns = whole_ms(real_ns) > *start_ns ? whole_ms(real_ns) : *start_ns + NS_PER_MS;
	clock->last_end_ns = *end_ns;
	clock->opened_ns = monotonic_ns;
}
