#include "exporter/output/formats/summary.h"
#include "exporter/base/memory.h"
#include "exporter/model/ranking.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MAX_STACKS 5
#define MAX_NAMES 9

#define NAME_COLUMNS 60 /* with the figures, a row takes at most LINE_COLUMNS */
#define INDENT_COLUMNS 18
#define LINE_COLUMNS 96

static void print_figures(FILE *stream, const struct measure *measure, uint64_t part,
			  uint64_t whole)
{
	fprintf(stream, "%6.1f%% %8s  ", 100.0 * (double)part / (double)whole,
		measure_format(measure, (double)part).text);
}

/* Names such as __pthread_cond_wait_common; not Python's __init__. */
static bool looks_internal(const char *name)
{
	return strncmp(name, "__", 2) == 0 && strcmp(name + strlen(name) - 2, "__") != 0;
}

/* Leaves out of a stack the internal functions but for the leaf, and cuts it. If MAX_NAMES + 1 are
 * left, the stack goes on, and the last entry is a placeholder. */
static void shorten_stack(const struct function_names *names, struct function_ids *stack)
{
	size_t count = MIN(stack->count, 1);

	for (size_t i = 1; i < stack->count && count <= MAX_NAMES; i++)
		if (!looks_internal(names->functions[stack->items[i]].identity.name))
			stack->items[count++] = stack->items[i];
	if (count > MAX_NAMES)
		stack->items[MAX_NAMES] = 0;
	stack->count = count;
}

static void print_names(FILE *stream, const struct function_names *names, const uint32_t *functions,
			size_t count)
{
	size_t column = INDENT_COLUMNS;

	for (size_t i = 0; i < count; i++) {
		const struct named_function *function = &names->functions[functions[i]];
		AUTO_FREE char *name =
			i < MAX_NAMES ? function_name_shortened(function->identity.name,
								function->place, NAME_COLUMNS)
				      : memory_copy_string("...");

		if (i > 0 && column + strlen(" < ") + strlen(name) > LINE_COLUMNS) {
			fprintf(stream, "\n%*s", INDENT_COLUMNS, "");
			column = INDENT_COLUMNS;
		}
		column += fprintf(stream, "%s%s", i > 0 ? " < " : "", name);
	}
	fputc('\n', stream);
}

/* Sums the stacks that would print the same. Returns the weights, by id in `shown_stacks`. */
static uint64_t *sum_paths(const struct profile *profile, const struct function_names *names,
			   const struct measure *measure, struct interner *shown_stacks)
{
	uint64_t *weights = memory_zeroed(profile->stacks.count + 1, sizeof *weights);
	struct function_ids stack = {0};

	for (uint32_t id = 0; id < profile->samples.count; id++) {
		uint64_t weight = profile_measure(profile, id, measure);

		if (!weight)
			continue;
		function_names_of_sample(names, 0, id, &stack);
		shorten_stack(names, &stack);

		uint32_t path =
			interner_add(shown_stacks, stack.items, stack.count * sizeof *stack.items);
		weights[path] = profile_sum(weights[path], weight);
	}
	free(stack.items);
	return weights;
}

static void print_largest_stacks(FILE *stream, const struct profile *profile,
				 const struct function_names *names, const struct measure *measure)
{
	uint64_t whole = profile_total(profile, measure->type).weight;
	AUTO(interner) shown_stacks = {0};
	AUTO_FREE uint64_t *weights = sum_paths(profile, names, measure, &shown_stacks);

	for (int row = 0; row < MAX_STACKS; row++) {
		uint32_t largest = 0;
		size_t bytes;

		for (uint32_t path = 1; path < shown_stacks.count; path++)
			if (weights[path] > weights[largest])
				largest = path;
		if (!weights[largest])
			break;
		if (row == 0)
			fputs("  The largest stacks, leaf first:\n", stream);
		print_figures(stream, measure, weights[largest], whole);

		const uint32_t *functions = interner_key(&shown_stacks, largest, &bytes);
		print_names(stream, names, functions, bytes / sizeof *functions);
		weights[largest] = 0;
	}
}

static void print_type(FILE *stream, const struct profile *profile,
		       const struct function_names *names, const struct measure *measure,
		       size_t max_rows)
{
	const struct profile_type_info *info = &profile_type_table[measure->type];
	struct profile_values whole = profile_total(profile, measure->type);
	struct ranking ranking;

	ranking_init(&ranking, names, measure);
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
		AUTO_FREE char *name = function_name_shortened(
			rows[i].function->identity.name, rows[i].function->place, NAME_COLUMNS);

		print_figures(stream, measure, rows[i].self_weight, whole.weight);
		print_figures(stream, measure, rows[i].total_weight, whole.weight);
		fprintf(stream, "%s\n", name);
	}
	ranking_fini(&ranking);
	if (measure->type != PROFILE_CPU)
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
