/* Sums the self and total weight of each function in function_names.h, and sorts by them. */
#ifndef EXPORTER_MODEL_RANKING_H
#define EXPORTER_MODEL_RANKING_H

#include "exporter/model/function_names.h"

struct ranked_function {
	const struct named_function *function;
	uint32_t
		counted_sample; /* id + 1 of the last sample added, so that recursion counts once */
	uint64_t self_weight;
	uint64_t total_weight;
};

struct ranking {
	const struct function_names *names; /* borrowed */
	struct function_ids stack;
	const struct measure *measure; /* which gives the weights */
	struct ranked_function *rows;
	size_t row_count;
	uint32_t *row_of; /* by function: 1 + an index into `rows`, or 0 */
};

void ranking_init(struct ranking *ranking, const struct function_names *names,
		  const struct measure *measure);
void ranking_fini(struct ranking *ranking);
void ranking_add_sample(struct ranking *ranking, uint32_t sample);
/* Sorts `rows`, hottest first, and returns their number. The next sample starts a new ranking. */
size_t ranking_finish(struct ranking *ranking);

#endif
