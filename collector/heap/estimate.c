#include "collector/heap/estimate.h"

#define FRACTION_BITS 62
#define ONE (UINT64_C(1) << FRACTION_BITS)
/* A block as large as this many intervals is missed with a probability below 1e-13. */
#define CERTAIN_INTERVALS 32
#define HALVINGS 8
#define SERIES_TERMS 10

typedef unsigned __int128 wide;

/* SplitMix64. */
uint64_t estimate_random(uint64_t *random)
{
	uint64_t value = *random += UINT64_C(0x9e3779b97f4a7c15);

	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}

static uint64_t random_below(uint64_t *random, uint64_t limit)
{
	return (uint64_t)((wide)estimate_random(random) * limit >> 64);
}

/* Von Neumann's method for an exponential variate: a run of falling random numbers that begins at x
 * has an odd length with probability e^-x. */
uint64_t estimate_draw_countdown(uint64_t *random, uint32_t interval)
{
	if (interval == 1)
		return 0;
	for (uint64_t whole = 0;; whole++) {
		uint64_t fraction = estimate_random(random);
		bool is_odd = true;

		for (uint64_t last = fraction, next; (next = estimate_random(random)) < last;
		     last = next)
			is_odd = !is_odd;
		if (is_odd)
			return whole * interval + (uint64_t)((wide)fraction * interval >> 64) + 1;
	}
}

static uint64_t multiply(uint64_t left, uint64_t right)
{
	return (uint64_t)((wide)left * right >> FRACTION_BITS);
}

/* Computes 1 - e^(-size / interval) in fixed point. The exponent is halved HALVINGS times, so that
 * the Taylor series converges fast, and the result is then squared as often. */
static uint64_t chance_to_be_sampled(size_t size, uint32_t interval)
{
	uint64_t part = (uint64_t)(((wide)size << (FRACTION_BITS - HALVINGS)) / interval);
	uint64_t missed = ONE;

#pragma GCC unroll 10
	for (unsigned term = SERIES_TERMS; term > 0; term--)
		missed = ONE - multiply(part, missed) / term;
	for (unsigned i = 0; i < HALVINGS; i++)
		missed = multiply(missed, missed);
	return ONE - missed;
}

struct estimate estimate_weigh(uint64_t *random, size_t size, uint32_t interval)
{
	if (interval == 1 || size == 0 || size >= (uint64_t)CERTAIN_INTERVALS * interval)
		return (struct estimate){1, size};

	uint64_t chance = chance_to_be_sampled(size, interval);
	uint64_t rounding = random_below(random, chance);

	return (struct estimate){(ONE + rounding) / chance,
				 (uint64_t)(((wide)size * ONE + rounding) / chance)};
}

bool estimate_thin(uint64_t *random, struct estimate *estimate, uint64_t threshold)
{
	uint64_t weight = estimate->bytes ? estimate->bytes : 1;

	if (threshold > ESTIMATE_MAX_THRESHOLD)
		threshold = ESTIMATE_MAX_THRESHOLD;
	if (weight >= threshold)
		return true;
	if (random_below(random, threshold) >= weight)
		return false;
	estimate->objects = (estimate->objects * threshold + random_below(random, weight)) / weight;
	estimate->bytes = estimate->bytes ? threshold : 0;
	return true;
}
