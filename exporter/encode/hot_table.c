#include "exporter/encode/hot_table.h"
#include "exporter/model/ranking.h"
#include "exporter/model/text.h"
#include "shm/clock.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define NAME_COLUMNS 60 /* with the figures, a row takes at most 96 */
#define ELLIPSIS "..."

struct duration_text {
	char text[24];
};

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
	struct profile_values whole = {0};
	struct ranking ranking;

	ranking_init(&ranking, profile);
	for (uint32_t id = 0; id < profile->samples.count; id++) {
		whole.count = profile_sum(whole.count, profile->values[id].count);
		whole.weight = profile_sum(whole.weight, profile->values[id].weight);
		ranking_add_sample(&ranking, id);
	}
	size_t row_count = ranking_finish(&ranking);
	const struct ranked_function *rows = ranking.rows;

	fprintf(stream, "%s of CPU time, %" PRIu64 " sample%s\n",
		format_duration(whole.weight).text, whole.count, whole.count == 1 ? "" : "s");
	if (whole.weight)
		fprintf(stream, "%7s %8s  %7s %8s  function\n", "self%", "self", "total%", "total");
	for (size_t i = 0; i < row_count && i < max_rows && rows[i].self_weight; i++) {
		print_figures(stream, rows[i].self_weight, whole.weight);
		print_figures(stream, rows[i].total_weight, whole.weight);
		print_name(stream, rows[i].name);
	}
	ranking_fini(&ranking);
}
