#include "exporter/output/formats/hot_table.h"
#include "exporter/model/ranking.h"
#include "exporter/output/formats/largest_stacks.h"

#include <inttypes.h>
#include <stdlib.h>

#define NAME_COLUMNS 60 /* with the figures, a row takes at most 96 */

static void print_name(FILE *stream, const struct named_function *function)
{
	char *text =
		function_name_shortened(function->identity.name, function->place, NAME_COLUMNS);

	fprintf(stream, "%s\n", text);
	free(text);
}

static void print_figures(FILE *stream, const struct measure *measure, uint64_t part,
			  uint64_t whole)
{
	fprintf(stream, "%6.1f%% %8s  ", 100.0 * (double)part / (double)whole,
		measure_format(measure, (double)part).text);
}

static void print_type(FILE *stream, const struct profile *profile,
		       const struct function_names *names, const struct measure *measure,
		       size_t max_rows)
{
	const struct profile_type_info *info = &profile_type_table[measure->type];
	struct profile_values whole = profile_total(profile, measure->type);
	struct ranking ranking;

	ranking_init(&ranking, profile, names, measure);
	for (uint32_t id = 0; id < profile->samples.count; id++)
		ranking_add_sample(&ranking, id);
	size_t row_count = ranking_finish(&ranking);
	const struct ranked_function *rows = ranking.rows;

	fprintf(stream, "%s %s, %" PRIu64 " %s%s\n",
		measure_format(measure, (double)whole.weight).text, info->phrase, whole.count,
		info->weighs_bytes ? "object" : "sample", whole.count == 1 ? "" : "s");
	if (whole.weight)
		fprintf(stream, "%7s %8s  %7s %8s  function\n", "self%", "self", "total%", "total");
	for (size_t i = 0; i < row_count && i < max_rows && rows[i].self_weight; i++) {
		print_figures(stream, measure, rows[i].self_weight, whole.weight);
		print_figures(stream, measure, rows[i].total_weight, whole.weight);
		print_name(stream, rows[i].function);
	}
	ranking_fini(&ranking);
	if (measure->type != PROFILE_CPU)
		largest_stacks_print(stream, profile, names, measure);
}

void hot_table_print(FILE *stream, const struct profile *profile, size_t max_rows)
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
