#include "exporter/encode/largest_stacks.h"
#include "exporter/base/memory.h"
#include "exporter/model/text.h"

#include <stdlib.h>
#include <string.h>

#define MAX_STACKS 5
#define MAX_NAMES 9
#define NAME_COLUMNS 60
#define INDENT_COLUMNS 18
#define LINE_COLUMNS 96

/* The C library's inner functions, such as __pthread_cond_wait_common; not Python's __init__. */
static bool is_plumbing(const char *name)
{
	return strncmp(name, "__", 2) == 0 && strcmp(name + strlen(name) - 2, "__") != 0;
}

/* Leaf first, and one more name than is shown, to tell that there are more. Returns the count. */
static size_t name_stack(const struct profile *profile, uint32_t id, uint32_t names[MAX_NAMES + 1])
{
	size_t count = 0;
	size_t depth;
	const uint32_t *stack = profile_stack(profile, id, &depth);

	for (size_t frame = 0; frame < depth && count <= MAX_NAMES; frame++) {
		const struct profile_location *location = profile_location(profile, stack[frame]);

		for (uint32_t i = 0; i < location->line_count && count <= MAX_NAMES; i++) {
			const struct profile_function *function =
				profile_function(profile, location->lines[i].function);

			if (count == 0 || !is_plumbing(profile_string(profile, function->name)))
				names[count++] = function->name;
		}
	}
	if (count > MAX_NAMES)
		names[MAX_NAMES] = 0;
	return count;
}

static void print_names(FILE *stream, const struct profile *profile, const uint32_t *names,
			size_t count)
{
	size_t column = INDENT_COLUMNS;

	for (size_t i = 0; i < count; i++) {
		char *name = text_shortened(
			i < MAX_NAMES ? profile_string(profile, names[i]) : "...", NAME_COLUMNS);

		if (i > 0 && column + strlen(" < ") + strlen(name) > LINE_COLUMNS) {
			fprintf(stream, "\n%*s", INDENT_COLUMNS, "");
			column = INDENT_COLUMNS;
		}
		column += fprintf(stream, "%s%s", i > 0 ? " < " : "", name);
		free(name);
	}
	fputc('\n', stream);
}

/* Stacks that read the same count together. Returns the weights, by id in `paths`. */
static uint64_t *sum_paths(const struct profile *profile, const struct measure *measure,
			   struct interner *paths)
{
	uint64_t *weights = memory_zeroed(profile->stacks.count + 1, sizeof *weights);

	for (uint32_t id = 0; id < profile->samples.count; id++) {
		uint64_t weight = profile_measure(profile, id, measure);
		uint32_t names[MAX_NAMES + 1];

		if (!weight)
			continue;
		size_t count = name_stack(profile, profile_sample(profile, id)->stack, names);
		uint32_t path = interner_add(paths, names, count * sizeof *names);
		weights[path] = profile_sum(weights[path], weight);
	}
	return weights;
}

void largest_stacks_print(FILE *stream, const struct profile *profile,
			  const struct measure *measure)
{
	double whole = (double)profile_total(profile, measure->type).weight;
	struct interner paths = {0};
	uint64_t *weights = sum_paths(profile, measure, &paths);

	for (int row = 0; row < MAX_STACKS; row++) {
		uint32_t largest = 0;
		size_t bytes;

		for (uint32_t path = 1; path < paths.count; path++)
			if (weights[path] > weights[largest])
				largest = path;
		if (!weights[largest])
			break;
		if (row == 0)
			fputs("  The largest stacks, leaf first:\n", stream);
		fprintf(stream, "%6.1f%% %8s  ", 100.0 * (double)weights[largest] / whole,
			measure_format(measure, (double)weights[largest]).text);
		const uint32_t *names = interner_key(&paths, largest, &bytes);
		print_names(stream, profile, names, bytes / sizeof *names);
		weights[largest] = 0;
	}
	interner_fini(&paths);
	free(weights);
}
