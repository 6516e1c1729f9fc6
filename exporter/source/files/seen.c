#include "exporter/source/files/seen.h"
#include "exporter/base/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* A lane has one range, but for gaps from damage or a filter. Past this the oldest are forgotten.
 */
#define MAX_RANGES 1024

struct range {
	struct lane_totals from;
	struct lane_totals to;
};

/* Its ranges are in order, and never touch. */
struct seen_lane {
	struct range *ranges;
	size_t count;
	size_t capacity;
};

void seen_fini(struct seen *seen)
{
	for (size_t i = 0; i < seen->lanes.keys.count; i++)
		free(seen->lanes.items[i].ranges);
	map_fini(&seen->lanes);
	interner_fini(&seen->processes);
	*seen = (struct seen){0};
}

size_t seen_bytes(const struct seen *seen)
{
	return seen->processes.memory_bytes + seen->lanes.keys.memory_bytes + seen->range_bytes;
}

uint32_t seen_process(struct seen *seen, const uint8_t id[SEGMENT_ID_BYTES])
{
	return interner_add(&seen->processes, id, SEGMENT_ID_BYTES) + 1;
}

static struct seen_lane *find_lane(struct seen *seen, uint32_t process, uint32_t lane)
{
	uint64_t key = (uint64_t)process << 32 | lane;

	if (key != seen->last_key)
		seen->last_lane = map_at(&seen->lanes, &key, sizeof key);
	seen->last_key = key;
	return seen->last_lane;
}

static uint64_t less(uint64_t value, uint64_t part)
{
	return value > part ? value - part : 0;
}

static void take_overlap(struct lane_totals *fresh, const struct range *a, const struct range *b)
{
	const struct lane_totals *from = a->from.records > b->from.records ? &a->from : &b->from;
	const struct lane_totals *to = a->to.records < b->to.records ? &a->to : &b->to;

	if (to->records <= from->records)
		return;
	fresh->records = less(fresh->records, to->records - from->records);
	fresh->weight = less(fresh->weight, to->weight - from->weight);
}

/* Replaces the ranges from `first` up to `end`, which may be none, by one. */
static void splice(struct seen *seen, struct seen_lane *lane, size_t first, size_t end,
		   struct range range)
{
	size_t capacity = lane->capacity;

	lane->ranges = memory_reserve(lane->ranges, &lane->capacity, lane->count + 1, sizeof range);
	seen->range_bytes += (lane->capacity - capacity) * sizeof range;
	memmove(lane->ranges + first + 1, lane->ranges + end, (lane->count - end) * sizeof range);
	lane->ranges[first] = range;
	lane->count = lane->count + 1 - (end - first);
	if (lane->count == MAX_RANGES) {
		lane->count /= 2;
		memcpy(lane->ranges, lane->ranges + lane->count, lane->count * sizeof range);
	}
}

struct lane_totals seen_add(struct seen *seen, uint32_t process, const struct event *event)
{
	struct lane_totals fresh = event->size;
	struct range added = {
		event->before,
		{event->before.records + fresh.records, event->before.weight + fresh.weight}};

	if (event->lane == LANE_UNNUMBERED || fresh.records == 0)
		return fresh;

	struct seen_lane *lane = find_lane(seen, process, event->lane);
	size_t end = lane->count;
	if (end && lane->ranges[end - 1].to.records == added.from.records) {
		lane->ranges[end - 1].to = added.to;
		return fresh;
	}
	while (end && lane->ranges[end - 1].from.records > added.to.records)
		end--;

	struct range merged = added;
	size_t first = end;
	while (first && lane->ranges[first - 1].to.records >= added.from.records) {
		const struct range *range = &lane->ranges[--first];

		take_overlap(&fresh, range, &added);
		if (range->from.records < merged.from.records)
			merged.from = range->from;
		if (range->to.records > merged.to.records)
			merged.to = range->to;
	}
	splice(seen, lane, first, end, merged);
	return fresh.records ? fresh : (struct lane_totals){0};
}

/* Cuts off the part of the event that comes before `point`. */
static void advance(struct event *event, struct lane_totals point)
{
	uint64_t records = less(point.records, event->before.records);
	uint64_t weight = MIN(less(point.weight, event->before.weight), event->size.weight);

	if (records >= event->size.records) {
		event->size = (struct lane_totals){0};
		return;
	}
	event->before.records += records;
	event->before.weight += weight;
	event->size.records -= records;
	event->size.weight -= weight;
}

bool seen_take_gap(struct seen *seen, uint32_t process, struct event *rest, struct event *gap)
{
	const struct seen_lane *lane = find_lane(seen, process, rest->lane);
	/* A lane with this many gaps is treated as empty. Passing them all on could overflow the
	 * caller's own list of ranges, which would then count records twice. */
	size_t count = lane->count < MAX_RANGES / 4 ? lane->count : 0;
	size_t next = 0;

	for (; next < count && lane->ranges[next].from.records <= rest->before.records; next++)
		if (lane->ranges[next].to.records > rest->before.records)
			advance(rest, lane->ranges[next].to);
	*gap = *rest;
	if (next < count)
		advance(rest, lane->ranges[next].from);
	else
		rest->size = (struct lane_totals){0};
	gap->size.records -= rest->size.records;
	gap->size.weight -= rest->size.weight;
	return gap->size.records > 0;
}
