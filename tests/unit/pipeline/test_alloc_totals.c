#include "exporter/service/alloc_totals.h"
#include "shm/base/clock.h"

#include <criterion/criterion.h>
#include <string.h>

#define IDLE_NS (ALLOC_TOTALS_IDLE_SECONDS * NS_PER_SECOND)

static struct alloc_totals totals;

/* Frames outside any module need no symbolizer, and the depth alone tells such stacks apart. */
static void allocate(uint16_t depth, uint64_t now_ns)
{
	static const uint64_t frames[SEGMENT_MAX_DEPTH];
	struct segment_identity identity = {.app = "shop"};
	struct host host = {1, &identity, .modules = &(struct module_table){}};
	struct new_allocs allocs = {0};

	new_allocs_add(
		&allocs,
		&(struct event){EVENT_SAMPLE, PROFILE_ALLOC, &host, .size = {1, 100}, .weight = 100,
				.stack = &(struct event_stack){.depth = depth, .frames = frames}});
	alloc_totals_add(&totals, &allocs, NULL, NULL, now_ns);
	new_allocs_fini(&allocs);
}

/* No test allocates at depth 1, so that is [overflow]. */
static uint64_t bytes_at(size_t wanted_depth)
{
	struct profile *profile = profile_new();
	uint64_t bytes = 0;

	alloc_totals_copy(&totals, "shop", profile);
	for (uint32_t id = 0; id < profile->samples.count; id++) {
		size_t depth;

		profile_stack(profile, profile_sample(profile, id)->stack, &depth);
		bytes += depth == wanted_depth ? profile->values[id].weight : 0;
	}
	profile_free(profile);
	return bytes;
}

Test(alloc_totals, idle_stacks_are_forgotten_only_when_room_is_needed)
{
	uint16_t depth = 4;

	totals.max_bytes = 32 << 10;
	allocate(2, 0);
	allocate(3, IDLE_NS);
	allocate(3, 2 * IDLE_NS);
	cr_assert_eq(bytes_at(2), 100);
	while (!bytes_at(1))
		allocate(depth++, 2 * IDLE_NS);
	allocate(3, 2 * IDLE_NS);
	cr_assert(bytes_at(3) == 300 && bytes_at(1) == 100);

	allocate(3, 3 * IDLE_NS);
	cr_assert(bytes_at(2) == 0 && bytes_at(4) == 100);
	allocate(3, 4 * IDLE_NS);
	allocate(depth, 4 * IDLE_NS);
	cr_assert(bytes_at(3) == 500 && bytes_at(4) == 0 && bytes_at(depth) == 100);
	alloc_totals_fini(&totals);
}
