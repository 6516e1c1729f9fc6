#include "exporter/output/formats/largest_stacks.h"
#include "exporter/base/memory.h"

#include <stdlib.h>
#include <string.h>

#define MAX_STACKS 5
#define MAX_NAMES 9
#define NAME_COLUMNS 60
#define INDENT_COLUMNS 18
#define LINE_COLUMNS 96

/* Names such as __pthread_cond_wait_common; not Python's __init__. */
static bool looks_internal(const char *name)
{
	return strncmp(name, "__", 2) == 0 && strcmp(name + strlen(name) - 2, "__") != 0;
}

/* Lists a stack's functions, leaf first, without the internal ones but for the leaf. Returns the
 * count. A count of MAX_NAMES + 1 means that the stack goes on, and the last entry is then a
 * placeholder. */
static size_t list_functions(const struct profile *profile, const struct function_names *names,
			     uint32_t stack_id, uint32_t functions[MAX_NAMES + 1])
{
	size_t count = 0;
	size_t depth;
	const uint32_t *stack = profile_stack(profile, stack_id, &depth);

	for (size_t frame = 0; frame < depth && count <= MAX_NAMES; frame++) {
		const struct profile_location *location = profile_location(profile, stack[frame]);

		for (uint32_t i = 0; i < location->line_count && count <= MAX_NAMES; i++) {
			uint32_t id = function_names_id(names, 0, stack[frame], i);

			if (count == 0 || !looks_internal(names->functions[id].identity.name))
				functions[count++] = id;
		}
	}
	if (count > MAX_NAMES)
		functions[MAX_NAMES] = 0;
	return count;
}

static void print_names(FILE *stream, const struct function_names *names, const uint32_t *functions,
			size_t count)
{
	size_t column = INDENT_COLUMNS;

	for (size_t i = 0; i < count; i++) {
		const struct named_function *function = &names->functions[functions[i]];
		char *name = i < MAX_NAMES ? function_name_shortened(function->identity.name,
								     function->place, NAME_COLUMNS)
					   : memory_copy_string("...");

		if (i > 0 && column + strlen(" < ") + strlen(name) > LINE_COLUMNS) {
			fprintf(stream, "\n%*s", INDENT_COLUMNS, "");
			column = INDENT_COLUMNS;
		}
		column += fprintf(stream, "%s%s", i > 0 ? " < " : "", name);
		free(name);
	}
	fputc('\n', stream);
}

/* Sums the stacks that would print the same. Returns the weights, by id in `shown_stacks`. */
static uint64_t *sum_paths(const struct profile *profile, const struct function_names *names,
			   const struct measure *measure, struct interner *shown_stacks)
{
	uint64_t *weights = memory_zeroed(profile->stacks.count + 1, sizeof *weights);

	for (uint32_t id = 0; id < profile->samples.count; id++) {
		uint64_t weight = profile_measure(profile, id, measure);
		uint32_t functions[MAX_NAMES + 1];

		if (!weight)
			continue;
		size_t count = list_functions(profile, names, profile_sample(profile, id)->stack,
					      functions);
		uint32_t path = interner_add(shown_stacks, functions, count * sizeof *functions);
		weights[path] = profile_sum(weights[path], weight);
	}
	return weights;
}

void largest_stacks_print(FILE *stream, const struct profile *profile,
			  const struct function_names *names, const struct measure *measure)
{
	double whole = (double)profile_total(profile, measure->type).weight;
	struct interner shown_stacks = {0};
	uint64_t *weights = sum_paths(profile, names, measure, &shown_stacks);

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
		fprintf(stream, "%6.1f%% %8s  ", 100.0 * (double)weights[largest] / whole,
			measure_format(measure, (double)weights[largest]).text);
		const uint32_t *functions = interner_key(&shown_stacks, largest, &bytes);
		print_names(stream, names, functions, bytes / sizeof *functions);
		weights[largest] = 0;
	}
	interner_fini(&shown_stacks);
	free(weights);
}
