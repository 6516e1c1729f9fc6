/* burn [MILLISECONDS]: spends that much CPU time in burn_cpu. */
#include "shm/base/clock.h"

#include <stdlib.h>

static volatile uint64_t sink;

void burn_cpu(uint64_t duration_ns);

__attribute__((noinline)) void burn_cpu(uint64_t duration_ns)
{
	uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns < duration_ns)
		for (int i = 0; i < 100000; i++)
			sink += i;
}

int main(int argc, char **argv)
{
	burn_cpu((argc > 1 ? strtoull(argv[1], NULL, 10) : 100) * NS_PER_MS);
	return 0;
}
