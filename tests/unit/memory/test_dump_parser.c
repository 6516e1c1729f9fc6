#include "exporter/source/jemalloc/dump_stacks.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <stdio.h>

#define HEAD "heap_v2/1024\n  t*: 3: 2148 [0: 0]\n  t0: 3: 2148 [0: 0] main @ t*: 9\n"

static const char dump[] =
	HEAD "@ 0x1010 0x2021\n  t*: 2: 2048 [4: 4096]\n  t0: 2: 2048 [4: 4096]\n"
	     "@ 0x3001\n  t*: 1: 100 [0: 0]\n"
	     "@ 0x4001\n  t*: 0: 0 [1: 1000000]\n"
	     "\nMAPPED_LIBRARIES:\n@ anything\n";

static struct dump_stack taken[4];
static size_t taken_count;

static void take(void *unused, const struct dump_stack *stack)
{
	(void)unused;
	cr_assert_lt(taken_count, 4);
	taken[taken_count++] = *stack;
}

static int parse(const char *text, size_t size, size_t step)
{
	struct dump_parser parser = {.take = take};

	taken_count = 0;
	for (size_t at = 0; at < size; at += step)
		dump_parser_feed(&parser, text + at, size - at < step ? size - at : step);
	return dump_parser_finish(&parser);
}

Test(dump_parser, each_stack_is_unbiased_by_its_own_mean_size_however_the_text_is_cut)
{
	for (size_t step = 1; step < sizeof dump; step += 7) {
		cr_assert_eq(parse(dump, strlen(dump), step), 0);
		cr_assert_eq(taken_count, 3);
		cr_assert(taken[0].count == 2 && taken[0].addresses[1] == 0x2021);
		/* 1 / (1 - e^-1) is 1.58198, and 1 / (1 - e^(-100 / 1024)) is 10.7481. */
		cr_assert(taken[0].counts.live.count == 3 && taken[0].counts.live.weight == 3240);
		cr_assert_eq(taken[0].counts.allocated.weight, 6480);
		cr_assert(taken[1].counts.live.count == 11 && taken[1].counts.live.weight == 1075);
		cr_assert(!taken[2].counts.live.weight &&
			  taken[2].counts.allocated.weight == 1000000);
	}
}

Test(dump_parser, a_dump_cut_within_a_number_gives_no_smaller_number)
{
	for (size_t size = 0; size < strlen(dump); size++) {
		cr_assert_neq(parse(dump, size, 64), -EBADMSG);
		cr_assert(taken_count == 0 || taken[0].counts.allocated.weight == 6480);
	}
	cr_assert_eq(parse(dump, strlen(HEAD "@ 0x1010 0x2021\n"), 64), -ENODATA);
}

Test(dump_parser, malformed_text_is_refused)
{
	static const char *const texts[] = {
		"heap profile: 1: 2 [3: 4] @ heapprofile\n",
		"heap_v2/0\n",
		"heap_v2/1024\n@ 0x1\n",
		HEAD "@ 0x1\n@ 0x2\n",
		HEAD "@ 0x\n",
		HEAD "@ 0x10000000000000000\n",
		HEAD "@ 0x1\n  t*: -1: 1 [0: 0]\n",
		HEAD "@ 0x1\n  t*: 1: 18446744073709551615 [0: 0]\n",
		HEAD "  t*: 1: 1 [0: 0]\n",
	};

	for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
		cr_assert_eq(parse(texts[i], strlen(texts[i]), 5), -EBADMSG, "%s", texts[i]);
		cr_assert_eq(taken_count, 0);
	}
}

Test(dump_parser, a_stack_of_any_length_is_cut_and_marked)
{
	static char text[100000] = HEAD "@";
	char *end = text + strlen(text);

	for (int i = 0; i < 3 * DUMP_MAX_FRAMES; i++)
		end = stpcpy(end, " 0xffffffffffffffff");
	stpcpy(end, "\n  t*: 1: 100 [0: 0]\n");
	cr_assert_eq(parse(text, strlen(text), 4096), 0);
	cr_assert(taken_count == 1 && taken[0].count == DUMP_MAX_FRAMES && taken[0].is_cut);
}

Test(dump_stacks, frames_get_their_modules_and_lose_the_profilers_own)
{
	struct {
		struct dump_range ranges[3];
		char text[256];
	} bytes = {
		{{0x1000, 0x2000, frame_make(1, 0), RANGE_OF_ALLOCATOR},
		 {0x2000, 0x3000, frame_make(2, 0x500), 0},
		 {0x3000, 0x4000, frame_make(3, 0), RANGE_OF_COLLECTOR}},
		"heap_v2/1\n  t*: 9: 900 [0: 0]\n"
		"@ 0x1001 0x1101 0x3000 0x1201 0x3101 0x9001\n  t*: 1: 100 [0: 0]\n"
		"@ 0x1501 0x3000 0x1201 0x9001\n  t*: 2: 200 [0: 0]\n@ 0x20",
	};
	const uint64_t expected[] = {frame_make(2, 0x34ff), frame_make(1, 0x1200), 0x9000};
	struct dump_slot slot = {.ranges = 3, .bytes = sizeof bytes.ranges + strlen(bytes.text)};
	struct dump_stacks stacks = {0};
	uint32_t id;

	cr_assert_eq(dump_stacks_read(&stacks, &slot, &bytes, 128), 0);
	cr_assert_eq(stacks.keys.count, 1);
	cr_assert(interner_find(&stacks.keys, expected, sizeof expected, &id));
	cr_assert(!stacks.is_whole && stacks.sum.live.weight == 300);
	cr_assert_eq(stacks.total.live.weight, 900);
	map_fini(&stacks);
}
