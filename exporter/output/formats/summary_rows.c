#include "exporter/output/formats/summary_rows.h"

#include <string.h>

#define MAX_STACKS 5
#define MAX_NAMES 9
#define INDENT_COLUMNS 18

void summary_print_figures(FILE *stream, const struct measure *measure, uint64_t part,
			   uint64_t whole)
{
	fprintf(stream, "%6.1f%% %8s  ", 100.0 * (double)part / (double)whole,
		measure_format(measure, (double)part).text);
}

void summary_stacks_fini(struct summary_stacks *stacks)
{
	map_fini(&stacks->weights);
}

/* Names such as __pthread_cond_wait_common; not Python's __init__. */
static bool looks_internal(const char *name)
{
	return strncmp(name, "__", 2) == 0 && strcmp(name + strlen(name) - 2, "__") != 0;
}

/* Leaves out the internal functions but for the leaf, and cuts the stack. If MAX_NAMES + 1 are
 * left, the stack goes on, and the last entry is a placeholder. */
void summary_stacks_add(struct summary_stacks *stacks, const uint32_t *functions, size_t count,
			uint64_t weight)
{
	uint32_t shown[MAX_NAMES + 1];
	size_t shown_count = 0;

	for (size_t i = 0; i < count && shown_count <= MAX_NAMES; i++)
		if (i == 0 || !looks_internal(stacks->names->functions[functions[i]].identity.name))
			shown[shown_count++] = functions[i];
	shown[MAX_NAMES] = 0;

	uint64_t *sum = map_at(&stacks->weights, shown, shown_count * sizeof *shown);
	*sum = profile_sum(*sum, weight);
}

static void print_names(FILE *stream, const struct function_names *names, const uint32_t *functions,
			size_t count)
{
	size_t column = INDENT_COLUMNS;

	for (size_t i = 0; i < count; i++) {
		const struct named_function *function = &names->functions[functions[i]];
		AUTO_FREE char *name =
			i < MAX_NAMES
				? function_name_shortened(function->identity.name, function->place,
							  SUMMARY_NAME_COLUMNS)
				: memory_copy_string("...");

		if (i > 0 && column + strlen(" < ") + strlen(name) > SUMMARY_LINE_COLUMNS) {
			fprintf(stream, "\n%*s", INDENT_COLUMNS, "");
			column = INDENT_COLUMNS;
		}
		column += fprintf(stream, "%s%s", i > 0 ? " < " : "", name);
	}
	fputc('\n', stream);
}

void summary_stacks_print(FILE *stream, struct summary_stacks *stacks,
			  const struct measure *measure, uint64_t whole)
{
	uint64_t *weights = stacks->weights.items;

	for (int row = 0; row < MAX_STACKS && weights; row++) {
		uint32_t largest = 0;
		size_t bytes;

		for (uint32_t path = 1; path < stacks->weights.keys.count; path++)
			if (weights[path] > weights[largest])
				largest = path;
		if (!weights[largest])
			break;
		if (row == 0)
			fputs("  The largest stacks, leaf first:\n", stream);
		summary_print_figures(stream, measure, weights[largest], whole);

		const uint32_t *functions = interner_key(&stacks->weights.keys, largest, &bytes);
		print_names(stream, stacks->names, functions, bytes / sizeof *functions);
		weights[largest] = 0;
	}
}
