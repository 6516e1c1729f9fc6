#include "tests/unit/pipeline/fixture.h"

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
