#include "exporter/symbolize/worker/range_index.h"
#include "exporter/base/memory.h"

#include <stdlib.h>

void range_index_fini(struct range_index *index)
{
	free(index->items);
	*index = (struct range_index){0};
}

void range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint64_t value)
{
	if (start >= end)
		return;
	*array_append(index) = (struct range){.start = start, .end = end, .value = value};
}

/* The search runs backwards, so the preferred range comes last. */
static int compare_ranges(const void *left, const void *right)
{
	const struct range *a = left, *b = right;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	if (a->end != b->end)
		return a->end > b->end ? -1 : 1;
	return (a->value < b->value) - (a->value > b->value);
}

void range_index_sort(struct range_index *index)
{
	uint64_t max_end = 0;

	if (!index->count)
		return;
	qsort(index->items, index->count, sizeof *index->items, compare_ranges);
	for (size_t i = 0; i < index->count; i++) {
		if (index->items[i].end > max_end)
			max_end = index->items[i].end;
		index->items[i].max_end = max_end;
	}
}

const struct range *range_index_find(const struct range_index *index, uint64_t address)
{
	size_t low = 0, high = index->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (index->items[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	while (low-- > 0 && index->items[low].max_end > address) {
		if (index->items[low].end > address)
			return &index->items[low];
	}
	return NULL;
}
