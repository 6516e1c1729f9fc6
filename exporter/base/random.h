/* Random numbers for ids, nonces and jitter. They are not fit for secrets. */
#ifndef EXPORTER_BASE_RANDOM_H
#define EXPORTER_BASE_RANDOM_H

#include "shm/base/clock.h"

#include <sys/random.h>
#include <unistd.h>
#include <xxhash.h>

/* Never waits. Where the kernel gives no random bytes, the time and the thread still differ. */
static inline uint64_t random_number(void)
{
	uint64_t seed[] = {0, clock_ns(CLOCK_REALTIME), (uint64_t)gettid()};

	if (getrandom(seed, sizeof *seed, GRND_NONBLOCK) == sizeof *seed)
		return seed[0];
	return XXH3_64bits(seed, sizeof seed);
}

#endif
