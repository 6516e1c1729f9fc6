#include "shm/ring/memory_layout.h"
#include "tests/unit/pipeline/fixture.h"

#include <stdio.h>

TestSuite(types, .init = fixture_init, .fini = fixture_fini);

static void drop(struct segment_writer *writer, enum record_type type, uint64_t weight)
{
	struct writer_record too_deep = {
		.type = type, .frame_count = SEGMENT_MAX_DEPTH + 1, .weight = weight};

	cr_assert_lt(writer_append(writer, &too_deep, &(uint32_t){0}), 0);
}

Test(types, drops_are_lost_under_their_own_type_once_and_no_cpu_time_is_owed)
{
	struct segment_identity identity = identity_of("app", 1);

	identity.profiles = SEGMENT_PROFILE_HEAP | SEGMENT_PROFILE_WALL;
	identity.flags = SEGMENT_FROM_EXEC;
	identity.cpu_at_start_ns = 500 * MS;

	struct segment_writer writer = ring_create(&identity);
	writer.header->status.cpu_seen_ns = 1000 * MS;
	for (uint64_t round = 1; round <= 2; round++) {
		drop(&writer, RECORD_WALL, round * 7);
		drop(&writer, RECORD_ALLOC, round * 100);
		fixture_complete();
		cr_assert_eq(fixture.window->weights[PROFILE_CPU], 0);
		cr_assert_eq(fixture.window->weights[PROFILE_WALL], round * 7);
		cr_assert_eq(fixture.window->weights[PROFILE_ALLOC], round * 100);
		cr_assert_eq(marker_weight(fixture.window, MARKER_LOST), round * 107);
		fixture_restart();
	}
	writer_close(&writer);
}

/* Two stacks have allocated so many blocks of 1000 bytes. A dump with the second alone is cut. */
static void publish_dump(struct segment_writer *writer, unsigned first, unsigned second,
			 bool is_cut)
{
	static uint64_t serial;
	struct dump_slot slot = {.serial = ++serial,
				 .time_ns = 1,
				 .flags = DUMP_ACCUMULATES | (is_cut ? DUMP_CUT_SHORT : 0)};
	char *text = (char *)writer->dumps[0];

	cr_assert_eq(writer_reserve(writer, writer->dumps[0], 1024), 0);
	slot.bytes = (uint32_t)snprintf(
		text, 512, "heap_v2/1\n t*: 0: 0 [%u: %u000]\n@ 0x2\n t*: 0: 0 [%u: %u000]\n",
		first + second, first + second, second, second);
	if (!is_cut)
		slot.bytes += (uint32_t)snprintf(text + slot.bytes, 512,
						 "@ 0x1\n t*: 0: 0 [%u: %u000]\n", first, first);
	slot.check = dump_slot_check(&slot, text);
	writer->memory->dumps[0] = slot;
	writer->memory->jemalloc = JEMALLOC_PROFILING;
	fixture_complete();
}

Test(types, a_stack_that_comes_and_goes_in_cut_dumps_is_counted_once)
{
	struct segment_identity identity = identity_of("app", 1);

	identity.profiles = SEGMENT_PROFILE_HEAP;

	struct segment_writer writer = ring_create(&identity);
	for (unsigned round = 1; round <= 6; round++) {
		publish_dump(&writer, 10 * round, round, round == 1 || round == 4);
		cr_assert_eq(fixture.window->weights[PROFILE_ALLOC], 11000 * (uint64_t)round);
	}
	cr_assert_eq(marker_weight(fixture.window, MARKER_LOST), 40000);
	writer_close(&writer);
}
