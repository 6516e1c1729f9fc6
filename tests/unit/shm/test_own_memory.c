/* Regions that grow in place, and the ring's pieces. Each test is a process. */
#include "shm/base/own_memory.h"
#include "tests/unit/shm/ring.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define MIB (1UL << 20)
#define STEP ((size_t)OWN_MEMORY_STEP_BYTES)
#define GROWERS 4

TestSuite(own_memory, .init = ring_set_up, .fini = ring_tear_down);

static int last_refusal;

static void note_refusal(int error)
{
	last_refusal = error;
}

static struct own_region *growing_region(size_t capacity_bytes)
{
	struct own_region_plan plan = {.capacity_bytes = capacity_bytes, .first_bytes = STEP};
	struct own_region *region;

	cr_assert_eq(own_region_new(&plan, &region), 0);
	if (region->mapped_bytes == capacity_bytes)
		cr_skip_test("regions can't grow in place here");
	return region;
}

Test(own_memory, a_region_grows_in_place_up_to_its_capacity)
{
	struct own_region *region = growing_region(8 * MIB);
	uint8_t *start = region->start;

	start[0] = 7;
	cr_assert_eq(own_region_grow(region, MIB + 1), 0);
	cr_assert_eq(region->mapped_bytes, MIB + STEP);
	cr_assert(region->start == start && start[0] == 7 && start[MIB] == 0);
	cr_assert_eq(own_region_grow(region, 8 * MIB + 1), -ENOSPC);
	own_region_free(region);
	cr_assert_eq(growing_region(8 * MIB)->start, start, "its addresses are used again");
}

Test(own_memory, a_mapping_in_the_way_is_left_alone)
{
	struct own_region *region = growing_region(8 * MIB);
	uint8_t *hosts = mmap(region->start + STEP, MIB, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	cr_assert_eq(hosts, region->start + STEP);
	hosts[0] = 7;
	for (size_t bytes = 2 * STEP; bytes < 2 * MIB; bytes += STEP)
		cr_assert_eq(own_region_grow(region, bytes), -ENOMEM);
	own_region_free(region);
	cr_assert_eq(hosts[0], 7);
}

/* The state in a child that was forked while another thread was growing the region. */
Test(own_memory, interrupted_growth_is_resumed)
{
	struct own_region *region = growing_region(8 * MIB);

	cr_assert_eq(own_region_grow(region, MIB), 0);
	region->mapped_bytes = STEP;
	cr_assert_eq(own_region_grow(region, 2 * STEP), 0);
	memset(region->start, 1, region->mapped_bytes);
}

/* One thread has grown the mapping without updating mapped_bytes, and another has only raised
 * goal_bytes. */
Test(own_memory, growth_is_resumed_from_any_size_that_it_reached)
{
	for (size_t steps = 1; steps <= 8; steps++) {
		struct own_region *region = growing_region(8 * MIB);

		cr_assert_eq(own_region_grow(region, steps * STEP), 0);
		region->mapped_bytes = STEP;
		region->goal_bytes = 8 * STEP;
		cr_assert_eq(own_region_grow(region, 2 * STEP), 0, "after %zu steps", steps);
		memset(region->start, 1, region->mapped_bytes);
		own_region_free(region);
	}
}

static void *grow_step_by_step(void *argument)
{
	struct own_region *region = argument;

	for (size_t bytes = STEP; bytes <= region->capacity_bytes / 2; bytes += STEP) {
		if (own_region_grow(region, bytes) < 0)
			return region;
		(void)*(volatile uint8_t *)&region->start[bytes - 1];
	}
	return NULL;
}

Test(own_memory, threads_grow_one_region_at_once)
{
	struct own_region *region = growing_region(1024 * MIB);
	pthread_t threads[GROWERS];

	for (size_t i = 0; i < GROWERS; i++)
		cr_assert_eq(pthread_create(&threads[i], NULL, grow_step_by_step, region), 0);
	for (size_t i = 0; i < GROWERS; i++) {
		void *failure;

		pthread_join(threads[i], &failure);
		cr_assert_null(failure);
	}
}

#ifndef __SANITIZE_ADDRESS__ /* its shadow memory exceeds any limit */
Test(own_memory, we_hold_at_most_an_eighth_of_a_limit)
{
	struct own_region *region = growing_region(1024 * MIB);

	own_memory_on_refusal(note_refusal);
	cr_assert_eq(setrlimit(RLIMIT_AS, &(struct rlimit){4096 * MIB, 4096 * MIB}), 0);
	cr_assert_eq(own_region_grow(region, 512 * MIB), 0);
	cr_assert_eq(own_region_grow(region, 513 * MIB), -LIMIT_ADDRESS_SPACE);
	cr_assert_null(own_memory_map(MIB));
	cr_assert_eq(last_refusal, -LIMIT_ADDRESS_SPACE);
}

static void expect_unlocked(void *unused, uintptr_t start, size_t size)
{
	(void)unused;
	cr_assert_eq(msync((void *)start, size, MS_INVALIDATE), 0);
}

Test(own_memory, nothing_is_locked_or_made_resident_under_mcl_future)
{
	unsigned char state = 0;

	cr_assert_eq(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){MIB, MIB}), 0);
	cr_assert_eq(mlockall(MCL_FUTURE), 0);
	cr_assert_eq(writer_create(&ring.writer, &ring.config), 0);
	/* RLIMIT_MEMLOCK does not apply to root, so drop root here. The tear-down needs it back. */
	uid_t user = geteuid();
	cr_assert(user != 0 || seteuid(65534) == 0);
	uint8_t *more_than_the_limit = own_memory_map(4 * MIB);
	cr_assert_eq(seteuid(user), 0);

	cr_assert_not_null(more_than_the_limit);
	cr_assert(mincore(more_than_the_limit, 1, &state) == 0 && !(state & 1));
	memset(more_than_the_limit, 1, 4 * MIB);
	own_memory_list(expect_unlocked, NULL);
	munlockall();
}
#endif

Test(own_memory, running_out_of_mappings_is_reported_as_such)
{
	size_t page = (size_t)getpagesize();
	size_t pages = 2 * MIB;
	uint8_t *area = mmap(NULL, pages * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	size_t next = 1;

	own_memory_on_refusal(note_refusal);
	cr_assert_not(memory_limits_mappings_are_scarce());
	while (next < pages && mprotect(area + next * page, page, PROT_READ) == 0)
		next += 2;
	for (int i = 0; i < 8 && next < pages; i++)
		own_memory_map(MIB);
	munmap(area, pages * page);
	if (next >= pages)
		cr_skip_test("vm.max_map_count is too large to reach");
	cr_assert_eq(last_refusal, -LIMIT_MAPPINGS);
}

Test(own_memory, a_truncated_piece_can_be_replaced_with_private_memory)
{
	void *start;
	size_t size;

	ring.config.lane_capacity = 8;
	ring_create();
	cr_assert_not(writer_piece_at(&ring.writer, (uintptr_t)&ring, &start, &size));
	cr_assert_eq(ftruncate(ring.fd, 0), 0);

	const void *sections[] = {ring.writer.directory, ring.writer.lanes, ring.writer.tails};
	for (size_t i = 0; i < sizeof sections / sizeof *sections; i++) {
		cr_assert(writer_piece_at(&ring.writer, (uintptr_t)sections[i], &start, &size));
		cr_assert_eq(mmap(start, size, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			     start);
	}
	writer_grow(&ring.writer, RECORD_CPU, 8);
	ring_write(10000);
}
