/* Checks every row of the table of profile types, and that the writer follows the table. */
#include "tests/unit/shm/ring.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <string.h>

TestSuite(profile_types, .init = ring_set_up, .fini = ring_tear_down);

static void create_ring_of_all_types(void)
{
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
		ring.identity.profiles |= profile_type_table[type].kind_bit;
	ring.config.lane_capacity = RING_MAX_LANES;
	ring_create();
}

static struct reader_status read_status(void)
{
	struct reader_status status;

	cr_assert_eq(reader_status(ring.reader, &status), 0);
	return status;
}

static int append(uint8_t record_type, uint64_t weight)
{
	return writer_append(&ring.writer,
			     &(struct writer_record){.type = record_type, .weight = weight},
			     &ring.rotation);
}

Test(profile_types, every_row_is_filled_in)
{
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++) {
		const struct profile_type_info *row = &profile_type_table[type];

		cr_assert(row->name && row->label && row->kind && row->series && row->route,
			  "row %d", type);
		cr_assert_eq(__builtin_popcount(row->kind_bit), 1, "%s", row->name);
		cr_assert(row->weight.name && row->weight.unit && row->weight.title &&
				  row->weight.type == type && !row->weight.is_count,
			  "%s", row->name);
		cr_assert(row->count.name && row->count.unit && row->count.title &&
				  row->count.type == type && row->count.is_count,
			  "%s", row->name);
		for (const struct profile_type_info *other = profile_type_table; other < row;
		     other++) {
			cr_assert_str_neq(row->name, other->name);
			cr_assert_str_neq(row->route, other->route);
			cr_assert_str_neq(row->weight.name, other->weight.name);
			cr_assert_eq(row->kind_bit == other->kind_bit,
				     strcmp(row->kind, other->kind) == 0, "%s", row->name);
		}
	}
}

Test(profile_types, every_type_with_lanes_has_two_counters_to_itself)
{
	unsigned taken = 1U << COUNTER_THREADS_UNARMED | 1U << COUNTER_MODULES_REFUSED |
			 1U << COUNTER_LANES_REFUSED | 1U << COUNTER_HANDLER_DISPLACED |
			 1U << COUNTER_FILTER_FORBIDS | 1U << COUNTER_NAMES_REFUSED |
			 1U << COUNTER_WALL_UNREADABLE;

	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++) {
		const struct profile_type_info *row = &profile_type_table[type];
		const enum segment_counter counters[] = {row->dropped_count, row->dropped_weight};

		for (size_t i = 0; i < 2 && !row->is_gauge; i++) {
			cr_assert_lt(counters[i], COUNTER_END, "row %d", type);
			cr_assert_not(taken & 1U << counters[i], "row %d", type);
			taken |= 1U << counters[i];
		}
	}
}

Test(profile_types, each_type_is_written_to_its_own_lane_and_counts_its_own_drops)
{
	uint32_t lane = 0;

	create_ring_of_all_types();
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++) {
		const struct profile_type_info *row = &profile_type_table[type];
		uint8_t record_type = profile_type_record(type);

		if (row->is_gauge)
			continue;
		cr_assert_eq(append(record_type, 100 + type), 0);
		cr_assert_eq(reader_lane_type(ring.reader, lane), record_type);
		cr_assert_eq(ring.writer.heads[lane++].weight, 100 + type);

		writer_count_drop(&ring.writer, &(struct writer_record){.type = record_type,
									.weight = 7,
									.extra_count = 2});
		cr_assert_eq(read_status().counters[row->dropped_count], 3);
		cr_assert_eq(read_status().counters[row->dropped_weight], 7);
	}
	cr_assert_eq(read_status().lanes, lane);
}

Test(profile_types, a_gauge_or_an_unknown_type_is_refused_and_counted)
{
	const uint8_t record_types[] = {0, RECORD_INUSE, RECORD_TYPE_END, UINT8_MAX};

	create_ring_of_all_types();

	uint32_t lanes = read_status().lanes;
	for (size_t i = 0; i < sizeof record_types; i++) {
		cr_assert_eq(writer_grow(&ring.writer, record_types[i], 2), 0);
		cr_assert_eq(append(record_types[i], 5), -EBUSY);
	}
	cr_assert_eq(read_status().lanes, lanes);
	cr_assert_eq(read_status().counters[COUNTER_DROPPED_RECORDS], sizeof record_types);
	cr_assert_eq(read_status().counters[COUNTER_DROPPED_CPU_NS], 0);
	for (uint32_t lane = 0; lane < lanes; lane++)
		cr_assert_eq(ring.writer.heads[lane].records, 0);
}
