#include "exporter/encode/hot_table.h"
#include "exporter/base/memory.h"
#include "exporter/model/text.h"
#include "shm/clock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define NAME_COLUMNS 60 /* with the figures, a row takes at most 96 */
#define ELLIPSIS "..."

/* One for each name: a function's copies in several files or processes count together. */
struct row {
	const char *name;
	uint64_t self_ns;
	uint64_t total_ns;
	uint32_t counted_sample; /* its id + 1, so that recursion counts once */
};

struct duration_text {
	char text[24];
};

static void count_sample(const struct profile *profile, uint32_t id, struct row *rows)
{
	uint64_t weight = profile->values[id].weight;
	size_t depth;
	const uint32_t *stack = profile_stack(profile, profile_sample(profile, id)->stack, &depth);

	for (size_t frame = 0; frame < depth; frame++) {
		const struct profile_location *location = profile_location(profile, stack[frame]);

		for (uint32_t i = 0; i < location->line_count; i++) {
			uint32_t name =
				profile_function(profile, location->lines[i].function)->name;
			struct row *row = &rows[name];

			if (frame == 0 && i == 0)
				row->self_ns = profile_sum(row->self_ns, weight);
			if (row->counted_sample != id + 1)
				row->total_ns = profile_sum(row->total_ns, weight);
			row->counted_sample = id + 1;
		}
	}
}

static int hottest_first(const void *left_row, const void *right_row)
{
	const struct row *left = left_row;
	const struct row *right = right_row;

	if (left->self_ns != right->self_ns)
		return left->self_ns > right->self_ns ? -1 : 1;
	if (left->total_ns != right->total_ns)
		return left->total_ns > right->total_ns ? -1 : 1;
	return strcmp(left->name, right->name);
}

static struct duration_text format_duration(uint64_t ns)
{
	struct duration_text out;
	double seconds = (double)ns / NS_PER_SECOND;

	if (seconds < 1)
		snprintf(out.text, sizeof out.text, "%.1fms", seconds * 1000);
	else
		snprintf(out.text, sizeof out.text, "%.*fs", seconds < 1000 ? 2 : 0, seconds);
	return out;
}

/* Bytes stand in for columns: no character is wider than its UTF-8 form is long. */
static void print_name(FILE *stream, const char *name)
{
	char *text = text_printable(name);

	if (strlen(text) <= NAME_COLUMNS)
		fprintf(stream, "%s\n", text);
	else
		fprintf(stream, "%.*s" ELLIPSIS "\n",
			(int)text_prefix_bytes(text, NAME_COLUMNS - strlen(ELLIPSIS)), text);
	free(text);
}

static void print_figures(FILE *stream, uint64_t ns, uint64_t whole_ns)
{
	fprintf(stream, "%6.1f%% %8s  ", 100.0 * (double)ns / (double)whole_ns,
		format_duration(ns).text);
}

void hot_table_print(FILE *stream, const struct profile *profile, size_t max_rows)
{
	size_t row_count = profile->strings.count;
	struct row *rows = memory_zeroed(row_count, sizeof *rows);
	struct profile_values whole = {0};

	for (uint32_t id = 0; id < row_count; id++)
		rows[id].name = profile_string(profile, id);
	for (uint32_t id = 0; id < profile->samples.count; id++) {
		whole.count = profile_sum(whole.count, profile->values[id].count);
		whole.weight = profile_sum(whole.weight, profile->values[id].weight);
		count_sample(profile, id, rows);
	}
	qsort(rows, row_count, sizeof *rows, hottest_first);

	fprintf(stream, "%s of CPU time, %" PRIu64 " sample%s\n",
		format_duration(whole.weight).text, whole.count, whole.count == 1 ? "" : "s");
	if (whole.weight)
		fprintf(stream, "%7s %8s  %7s %8s  function\n", "self%", "self", "total%", "total");
	for (size_t i = 0; i < row_count && i < max_rows && rows[i].self_ns; i++) {
		print_figures(stream, rows[i].self_ns, whole.weight);
		print_figures(stream, rows[i].total_ns, whole.weight);
		print_name(stream, rows[i].name);
	}
	free(rows);
}
