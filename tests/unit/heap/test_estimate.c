/* The seeds are fixed, so these never fail by chance. */
#include "collector/heap/estimate.h"

#include <criterion/criterion.h>
#include <math.h>

#define DRAWS 400000

Test(estimate, countdowns_are_exponential)
{
	static const uint32_t intervals[] = {2, 100, 512 * 1024, 1U << 30};
	static const double multiples[] = {0.5, 1, 2, 5};
	uint64_t random = 1;

	for (size_t i = 0; i < sizeof intervals / sizeof *intervals; i++) {
		double due[4] = {0};

		for (int draw = 0; draw < DRAWS; draw++) {
			uint64_t countdown = estimate_draw_countdown(&random, intervals[i]);

			for (size_t k = 0; k < 4; k++)
				due[k] += multiples[k] * intervals[i] >= (double)countdown;
		}
		for (size_t k = 0; k < 4; k++)
			cr_assert_float_eq(due[k] / DRAWS, 1 - exp(-multiples[k]), 0.003);
	}
}

Test(estimate, a_sample_weighs_the_inverse_of_its_chance)
{
	uint64_t random = 2;

	for (uint64_t interval = 2; interval <= 1U << 30; interval *= 8) {
		for (size_t size = 1; size < 64 * interval; size = size * 5 + 1) {
			double objects = -1 / expm1(-(double)size / (double)interval);
			double mean_objects = 0;
			double mean_bytes = 0;

			for (int i = 0; i < 2000; i++) {
				struct estimate each = estimate_weigh(&random, size, interval);

				mean_objects += (double)each.objects / 2000;
				mean_bytes += (double)each.bytes / 2000;
			}
			cr_assert_float_eq(mean_objects, objects, 0.05 + objects * 1e-6);
			cr_assert_float_eq(mean_bytes, objects * size,
					   0.05 + objects * size * 1e-6);
		}
	}
}

Test(estimate, thinning_keeps_the_sums)
{
	static const struct estimate samples[] = {{1, 0}, {1, 3}, {7, 30}, {1, 100}, {2, 5000}};
	uint64_t random = 3;

	for (size_t i = 0; i < sizeof samples / sizeof *samples; i++) {
		struct estimate sum = {0};

		for (int draw = 0; draw < 4 * DRAWS; draw++) {
			struct estimate each = samples[i];

			if (estimate_thin(&random, &each, 100)) {
				sum.objects += each.objects;
				sum.bytes += each.bytes;
			}
		}
		cr_assert_float_eq((double)sum.objects / (4 * DRAWS), samples[i].objects,
				   0.025 * samples[i].objects);
		cr_assert_float_eq((double)sum.bytes / (4 * DRAWS), samples[i].bytes,
				   0.025 * samples[i].bytes);
	}
}
