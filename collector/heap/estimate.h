/* The arithmetic of sampling allocations by their bytes. It uses only integers, because floating
 * point would change the host's exception flags. */
#ifndef COLLECTOR_HEAP_ESTIMATE_H
#define COLLECTOR_HEAP_ESTIMATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Keeps a sample's object count within 32 bits. */
#define ESTIMATE_MAX_THRESHOLD (UINT64_C(1) << 31)

/* How many objects and bytes one sample represents. Fractions are rounded at random, so that sums
 * have no bias. */
struct estimate {
	uint64_t objects;
	uint64_t bytes;
};

/* Returns the next random number. `random` is the generator's state; any value is valid. */
uint64_t estimate_random(uint64_t *random);

/* Draws the number of bytes until the next sample, with mean `interval`. An interval of 1 gives 0,
 * so that every block is sampled, even an empty one. */
uint64_t estimate_draw_countdown(uint64_t *random, uint32_t interval);
struct estimate estimate_weigh(uint64_t *random, size_t size, uint32_t interval);
/* Thins out light samples without bias. One that weighs less than `threshold` bytes is kept with
 * probability weight / threshold, and then weighs `threshold`. Returns whether it is kept. */
bool estimate_thin(uint64_t *random, struct estimate *estimate, uint64_t threshold);

#endif
