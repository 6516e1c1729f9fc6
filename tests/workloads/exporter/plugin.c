#include "tests/workloads/exporter/plugin.h"
#include "shm/base/clock.h"

#define JOIN(a, b) a##b
#define BURN_IN(release) JOIN(burn_in_, release)

static volatile uint64_t sink;

static __attribute__((noinline)) void BURN_IN(RELEASE)(void)
{
	uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns < 200 * NS_PER_MS)
		for (int i = 0; i < 100000; i++)
			sink += i;
}

void plugin_burn(void)
{
	BURN_IN(RELEASE)();
}
