#include "exporter/output/formats/summary.h"
#include "exporter/base/memory.h"
#include "exporter/model/ranking.h"
#include "exporter/output/formats/summary_cpu.h"
#include "exporter/output/formats/summary_rows.h"
#include "exporter/output/formats/summary_wall.h"

#include <inttypes.h>
#include <stdlib.h>

static void print_largest_stacks(FILE *stream, const struct profile *profile,
				 const struct function_names *names, const struct measure *measure)
{
	AUTO(summary_stacks) stacks = {.names = names};
	struct function_ids stack = {0};

	for (uint32_t id = 0; id < profile->samples.count; id++) {
		uint64_t weight = profile_measure(profile, id, measure);

		if (!weight)
			continue;
		function_names_of_sample(names, 0, id, &stack);
		summary_stacks_add(&stacks, stack.items, stack.count, weight);
	}
	free(stack.items);
	summary_stacks_print(stream, &stacks, measure,
			     profile_total(profile, measure->type).weight);
}

static void print_functions(FILE *stream, const struct profile *profile,
			    const struct function_names *names, const struct measure *measure,
			    size_t max_rows)
{
	uint64_t whole = profile_total(profile, measure->type).weight;
	struct ranking ranking;

	ranking_init(&ranking, names, measure);
	for (uint32_t id = 0; id < profile->samples.count; id++)
		ranking_add_sample(&ranking, id);

	size_t row_count = ranking_finish(&ranking);
	const struct ranked_function *rows = ranking.rows;
	if (whole)
		fprintf(stream, "%7s %8s  %7s %8s  function\n", "self%", "self", "total%", "total");
	for (size_t i = 0; i < row_count && i < max_rows && rows[i].self_weight; i++) {
		AUTO_FREE char *name =
			function_name_shortened(rows[i].function->identity.name,
						rows[i].function->place, SUMMARY_NAME_COLUMNS);

		summary_print_figures(stream, measure, rows[i].self_weight, whole);
		summary_print_figures(stream, measure, rows[i].total_weight, whole);
		fprintf(stream, "%s\n", name);
	}
	ranking_fini(&ranking);
}

static void print_type(FILE *stream, const struct profile *profile,
		       const struct function_names *names, const struct measure *measure,
		       size_t max_rows)
{
	const struct profile_type_info *info = &profile_type_table[measure->type];
	struct profile_values whole = profile_total(profile, measure->type);

	fprintf(stream, "%s %s, %" PRIu64 " %s%s\n",
		measure_format(measure, (double)whole.weight).text, info->phrase, whole.count,
		info->weighs_bytes ? "object" : "sample", whole.count == 1 ? "" : "s");
	if (measure->type == PROFILE_WALL) {
		summary_wall_print(stream, names, max_rows);
		return;
	}
	print_functions(stream, profile, names, measure, max_rows);
	if (measure->type == PROFILE_CPU)
		summary_cpu_print(stream, profile);
	else
		print_largest_stacks(stream, profile, names, measure);
}

void summary_print(FILE *stream, const struct profile *profile, size_t max_rows)
{
	const char *separator = "";
	struct function_names names;

	function_names_init(&names, profile);
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++) {
		if (!(profile_types(profile) & ~profile->unknown_types & TYPE_BIT(type)))
			continue;
		fputs(separator, stream);
		print_type(stream, profile, &names, measure_weight(type), max_rows);
		separator = "\n";
	}
	function_names_fini(&names);
}
