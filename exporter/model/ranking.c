#include "exporter/model/ranking.h"
#include "exporter/base/memory.h"

#include <stdlib.h>
#include <string.h>

void ranking_init(struct ranking *ranking, const struct function_names *names,
		  const struct measure *measure)
{
	*ranking = (struct ranking){
		.names = names,
		.measure = measure,
		.rows = memory_zeroed(names->count, sizeof *ranking->rows),
		.row_of = memory_zeroed(names->count, sizeof *ranking->row_of),
	};
}

void ranking_fini(struct ranking *ranking)
{
	free(ranking->stack.items);
	free(ranking->rows);
	free(ranking->row_of);
}

static struct ranked_function *find_row(struct ranking *ranking, uint32_t id)
{
	if (!ranking->row_of[id]) {
		ranking->rows[ranking->row_count++] =
			(struct ranked_function){.function = &ranking->names->functions[id]};
		ranking->row_of[id] = ranking->row_count;
	}
	return &ranking->rows[ranking->row_of[id] - 1];
}

void ranking_add_sample(struct ranking *ranking, uint32_t sample)
{
	uint64_t weight =
		profile_measure(ranking->names->sides[0].profile, sample, ranking->measure);

	if (!weight)
		return;
	function_names_of_sample(ranking->names, 0, sample, &ranking->stack);
	for (size_t i = 0; i < ranking->stack.count; i++) {
		struct ranked_function *row = find_row(ranking, ranking->stack.items[i]);

		if (i == 0)
			row->self_weight = profile_sum(row->self_weight, weight);
		if (row->counted_sample != sample + 1)
			row->total_weight = profile_sum(row->total_weight, weight);
		row->counted_sample = sample + 1;
	}
}

static int hottest_first(const void *left_row, const void *right_row)
{
	const struct ranked_function *left = left_row;
	const struct ranked_function *right = right_row;

	if (left->self_weight != right->self_weight)
		return left->self_weight > right->self_weight ? -1 : 1;
	if (left->total_weight != right->total_weight)
		return left->total_weight > right->total_weight ? -1 : 1;
	return strcmp(left->function->text, right->function->text);
}

size_t ranking_finish(struct ranking *ranking)
{
	size_t count = ranking->row_count;

	qsort(ranking->rows, count, sizeof *ranking->rows, hottest_first);
	for (size_t i = 0; i < count; i++)
		ranking->row_of[ranking->rows[i].function - ranking->names->functions] = 0;
	ranking->row_count = 0;
	return count;
}
