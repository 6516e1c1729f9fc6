#include "collector/spans/start_clock.h"

#define USABLE_NS NS_PER_MS
/* Two measurements of the pace must agree to one part in this many. A thread that was interrupted
 * between reading the clock and the counter fails that test. */
#define PACE_AGREEMENT 1024

uint64_t start_clock_sync(struct start_clock *clock)
{
	uint64_t now_ns = kernel_wall_time_ns();
	uint64_t elapsed_ns = now_ns - clock->base_ns;

	if (!kernel_has_fast_clock() || elapsed_ns < USABLE_NS / 2) /* too short to measure */
		return now_ns;

	uint64_t now_ticks = start_clock_ticks();
	uint64_t ticks = now_ticks - clock->base_ticks;
	uint64_t pace = ticks && elapsed_ns < NS_PER_SECOND ? (elapsed_ns << 32) / ticks : 0;
	uint64_t change = pace > clock->pace ? pace - clock->pace : clock->pace - pace;

	clock->usable_ticks = change < pace / PACE_AGREEMENT ? (USABLE_NS << 32) / pace : 0;
	clock->pace = pace;
	clock->base_ticks = now_ticks;
	clock->base_ns = now_ns;
	return now_ns;
}
