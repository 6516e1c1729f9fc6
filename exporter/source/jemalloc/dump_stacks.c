#include "exporter/source/jemalloc/dump_stacks.h"

#include <errno.h>
#include <stdlib.h>

/* jemalloc keeps no more of a stack, and does not say when it has cut one. */
#define JEMALLOC_MAX_FRAMES 128

struct job {
	struct dump_stacks *stacks;
	const struct dump_range *ranges;
	size_t range_count;
	uint32_t max_depth;
	bool has_refused;
};

static int compare_to_range(const void *key, const void *item)
{
	uint64_t address = *(const uint64_t *)key;
	const struct dump_range *range = item;

	return address < range->start ? -1 : address >= range->end;
}

static bool fits(struct profile_values sum, struct profile_values part)
{
	return sum.count + part.count <= DUMP_MAX_ESTIMATE &&
	       sum.weight + part.weight <= DUMP_MAX_ESTIMATE;
}

static void add_counts(struct dump_counts *sum, const struct dump_counts *part)
{
	profile_values_add(&sum->live, part->live);
	profile_values_add(&sum->allocated, part->allocated);
}

static void take_stack(void *context, const struct dump_stack *stack)
{
	struct job *job = context;
	struct dump_stacks *stacks = job->stacks;
	bool is_truncated = stack->is_cut || stack->count == JEMALLOC_MAX_FRAMES;
	uint64_t frames[DUMP_MAX_FRAMES];
	size_t depth = 0;

	if (stacks->keys.count == DUMP_MAX_STACKS || !fits(stacks->sum.live, stack->counts.live) ||
	    !fits(stacks->sum.allocated, stack->counts.allocated)) {
		job->has_refused = true;
		return;
	}
	for (size_t i = 0; i < stack->count; i++) {
		uint64_t address = stack->addresses[i] - (i > 0);
		const struct dump_range *range = bsearch(&address, job->ranges, job->range_count,
							 sizeof *range, compare_to_range);
		unsigned hidden = RANGE_OF_COLLECTOR | (depth ? 0 : RANGE_OF_ALLOCATOR);

		if (stack->addresses[i] == 0 || (range && range->flags & hidden))
			continue;
		if (depth == job->max_depth) {
			is_truncated = true;
			break;
		}
		frames[depth++] = range ? address + range->frame_shift : frame_make(0, address);
	}

	struct dump_entry *entry = map_at(stacks, frames, depth * sizeof *frames);
	entry->is_truncated |= is_truncated;
	add_counts(&entry->counts, &stack->counts);
	add_counts(&stacks->sum, &stack->counts);
}

int dump_stacks_read(struct dump_stacks *stacks, const struct dump_slot *slot, const void *bytes,
		     uint32_t max_depth)
{
	struct job job = {stacks, bytes, slot->ranges, max_depth ? max_depth : DUMP_MAX_FRAMES,
			  false};
	struct dump_parser parser = {.take = take_stack, .context = &job};
	size_t text_off = slot->ranges * sizeof(struct dump_range);

	dump_parser_feed(&parser, (const char *)bytes + text_off, slot->bytes - text_off);
	stacks->is_whole = dump_parser_finish(&parser) == 0 && !(slot->flags & DUMP_CUT_SHORT) &&
			   !job.has_refused;
	/* The total in the dump's header is rounded separately, so it never quite equals the sum.
	 * We use it only when stacks are known to be missing. */
	stacks->total = stacks->sum;
	if (!stacks->is_whole)
		add_counts(
			&stacks->total,
			&(struct dump_counts){
				dump_amount_less(parser.total.live, stacks->sum.live),
				dump_amount_less(parser.total.allocated, stacks->sum.allocated)});
	return parser.line_number >= 2U + (parser.state == DUMP_FAILED) ? 0 : -EBADMSG;
}
