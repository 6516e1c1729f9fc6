#include "exporter/model/timeline.h"
#include "shm/base/clock.h"

#include <criterion/criterion.h>

#define START_NS (UINT64_C(1700000000) * NS_PER_SECOND)

Test(timeline, a_year_of_many_threads_stays_bounded_and_keeps_its_total)
{
	struct timeline *run = timeline_new();
	uint64_t total = 0;

	for (uint32_t hour = 0; hour < 365 * 24; hour++) {
		struct timeline *window = timeline_new();

		timeline_add(window, 0, (struct timeline_thread){1, hour},
			     START_NS + hour * (3600 * NS_PER_SECOND),
			     (struct profile_values){1, 3});
		timeline_merge(run, window, (uint32_t[]){5});
		timeline_free(window);
	}
	for (uint32_t id = 0; id < run->cells.count; id++)
		total += timeline_cell(run, id)->sample == 5 ? run->values[id].weight : 0;
	cr_assert_eq(total, 3 * 365 * 24);
	cr_assert_leq(timeline_bucket_count(run), TIMELINE_MAX_BUCKETS);
	cr_assert_geq(timeline_bucket_count(run), TIMELINE_MAX_BUCKETS / 2);
	cr_assert_eq(run->threads.count, TIMELINE_MAX_THREADS + 1);
	timeline_free(run);
}

Test(timeline, too_many_cells_coarsen_it_and_are_then_left_out)
{
	struct timeline *timeline = timeline_new();

	for (uint32_t sample = 0; sample < TIMELINE_MAX_CELLS + 10; sample++)
		timeline_add(timeline, sample, (struct timeline_thread){1, 1},
			     START_NS + sample % 100 * NS_PER_MS, (struct profile_values){1, 1});
	cr_assert_eq(timeline->cells.count, TIMELINE_MAX_CELLS);
	cr_assert_eq(timeline_bucket_count(timeline), 50);
	timeline_free(timeline);
}

static void add_at(struct timeline *timeline, uint64_t time_ns)
{
	timeline_add(timeline, 0, (struct timeline_thread){1, 1}, time_ns,
		     (struct profile_values){1, 1});
}

static uint64_t timed_weight(const struct timeline *timeline)
{
	uint64_t total = 0;

	for (uint32_t id = 0; id < timeline->cells.count; id++)
		total += timeline->values[id].weight;
	return total;
}

Test(timeline, one_wrong_timestamp_anywhere_affects_only_its_own_sample)
{
	static const uint64_t wrong_ns[] = {1, START_NS - 7 * (86400 * NS_PER_SECOND), 2 * START_NS,
					    UINT64_MAX};

	for (size_t kind = 0; kind < sizeof wrong_ns / sizeof *wrong_ns; kind++) {
		for (uint64_t place = 0; place < 100; place++) {
			struct timeline *run = timeline_new();

			for (uint64_t first = 0; first < 100; first += 10) {
				struct timeline *window = timeline_new();

				for (uint64_t i = first; i < first + 10; i++) {
					if (i == place)
						add_at(window, wrong_ns[kind]);
					add_at(window, START_NS + i * 10 * NS_PER_MS);
				}
				timeline_merge(run, window, (uint32_t[]){0});
				timeline_free(window);
			}
			cr_assert_leq(run->bucket_ns, 2 * NS_PER_MS);
			cr_assert_eq(run->first_ns, START_NS);
			cr_assert_eq(timed_weight(run), 100);
			timeline_free(run);
		}
	}
}

Test(timeline, two_recordings_a_month_apart_are_both_kept)
{
	struct timeline *timeline = timeline_new();

	for (uint64_t i = 0; i < 200; i++)
		add_at(timeline, START_NS + i * NS_PER_MS + i / 100 * 30 * (86400 * NS_PER_SECOND));
	cr_assert_eq(timed_weight(timeline), 200);
	cr_assert_eq(timeline->first_ns, START_NS - START_NS % timeline->bucket_ns);
	timeline_free(timeline);
}
