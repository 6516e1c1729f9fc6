/* The arithmetic of sampling by bytes. In integers: the floating-point flags are the host's. */
#ifndef COLLECTOR_HEAP_ESTIMATE_H
#define COLLECTOR_HEAP_ESTIMATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Keeps a sample's objects within 32 bits. */
#define ESTIMATE_MAX_THRESHOLD (UINT64_C(1) << 31)

/* What one sample stands for. Fractions are rounded at random, so that sums have no bias. */
struct estimate {
	uint64_t objects;
	uint64_t bytes;
};

/* `random` is a generator's state, of any value. */
uint64_t estimate_random(uint64_t *random);

/* The smallest size that is sampled next. An interval of 1 gives 0: even an empty block is. */
uint64_t estimate_draw_countdown(uint64_t *random, uint32_t interval);
struct estimate estimate_weigh(uint64_t *random, size_t size, uint32_t interval);
/* Keeps a sample that is lighter than `threshold` bytes only by chance, and then that heavy. */
bool estimate_thin(uint64_t *random, struct estimate *estimate, uint64_t threshold);

#endif
