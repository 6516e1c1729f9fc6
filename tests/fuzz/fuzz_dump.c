/* Fuzzes the reader of jemalloc's heap dumps, in the form that a ring holds them. */
#include "exporter/source/jemalloc/dump_stacks.h"

#include <stdlib.h>

/* Each input byte from 0x80 up expands to one of these, so that short inputs get deep into the
 * grammar. */
static const char *const pieces[] = {
	"heap_v2/524288\n",
	"  t*: 3: 4096 [7: 9000]\n",
	"@ 0x1010 0x2020 0x3030",
	"\n",
	"\n  t*: 1: 8 [1: 8]\n",
	"  t*: ",
	" [0: 0]\n",
	"18446744073709551615",
	"72057594037",
	": ",
	" 0x2fff",
	"  t7: 1: 1 [0: 0] name\n",
	"MAPPED_LIBRARIES:",
	"\n@ 0x2001\n  t*: 1: 40000000000000000 [0: 0]\n",
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(const struct dump_stacks *stacks)
{
	struct profile_values live = {0};

	for (uint32_t id = 0; id < stacks->keys.count; id++) {
		size_t size;

		interner_key(&stacks->keys, id, &size);
		if (size > 4 * sizeof(uint64_t))
			abort();
		profile_values_add(&live, stacks->items[id].counts.live);
	}
	if (live.weight != stacks->sum.live.weight || live.weight > stacks->total.live.weight ||
	    stacks->total.live.weight > DUMP_MAX_ESTIMATE)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct dump_range ranges[] = {{0x1000, 0x2000, 0, RANGE_OF_ALLOCATOR},
						   {0x2000, 0x3000, UINT64_MAX, 0}};
	char *bytes = malloc(sizeof ranges + 64 * (size + 1));
	char *end = mempcpy(bytes, ranges, sizeof ranges);
	struct dump_stacks stacks = {0};

	if (size % 4)
		end = stpcpy(stpcpy(end, pieces[0]), pieces[1]);
	for (size_t i = 0; i < size; i++)
		if (data[i] < 0x80)
			*end++ = (char)data[i];
		else
			end = stpcpy(end, pieces[data[i] % (sizeof pieces / sizeof *pieces)]);
	dump_stacks_read(&stacks,
			 &(struct dump_slot){.bytes = (uint32_t)(end - bytes), .ranges = 2}, bytes,
			 4);
	check(&stacks);
	map_fini(&stacks);
	free(bytes);
	return 0;
}
