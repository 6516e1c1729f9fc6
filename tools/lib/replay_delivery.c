#include "tools/lib/replay_delivery.h"
#include "exporter/output/formats/summary.h"
#include "exporter/replay/replay.h"
#include "exporter/sink/span_list.h"
#include "shm/base/clock.h"
#include "tools/lib/print.h"
#include "tools/lib/replay_options.h"
#include "tools/lib/span_table.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TABLE_ROWS 20
#define FIRST_PROGRESS_NS (500 * NS_PER_MS)
#define PROGRESS_NS (100 * NS_PER_MS)

struct progress {
	uint64_t due_ns;
	bool is_shown;
};

/* The cursor stays at the line's start, so that a warning overwrites it. */
static void show_progress(void *context, uint64_t done_bytes, uint64_t all_bytes)
{
	struct progress *progress = context;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (now_ns < progress->due_ns)
		return;
	*progress = (struct progress){now_ns + PROGRESS_NS, true};
	fprintf(stderr, "replaying: %3.0f%%\r", 100.0 * (double)done_bytes / (double)all_bytes);
}

static void report_file(void *quiet, const char *path, const char *description, int result)
{
	if (result < 0)
		print_message("can't write %s: %s", path, strerror(-result));
	else if (!*(const bool *)quiet)
		print_message("wrote %s", description);
}

static void print_spans(struct span_list *spans, bool as_json)
{
	json_auto_t *list = span_list_json(spans);

	if (as_json)
		print_json(list);
	else
		span_table_print(list);
}

int replay_deliver(const struct command_line *line, char *const *paths, size_t count)
{
	const struct replay_options *options = line->values;
	const struct settings *settings = line->settings;
	bool wants_table =
		!settings->server && settings->outputs.count == 0 && !options->lists_spans;
	bool quiet = settings->quiet;
	struct progress progress = {.due_ns = clock_ns(CLOCK_MONOTONIC) + FIRST_PROGRESS_NS};
	struct span_list spans = {.max_rows = options->span_rows ? options->span_rows : TABLE_ROWS};
	struct sink span_sink = span_list_sink(&spans);
	struct replay_plan plan = {
		.settings = settings,
		.paths = paths,
		.path_count = count,
		.filter = options->filter,
		.shift_to_now = options->shift_to_now,
		.delivers = true,
		.keeps_run = wants_table || publisher_has_files(settings),
		.span_sink = options->lists_spans ? &span_sink : NULL,
		.progress = isatty(STDERR_FILENO) && !quiet ? show_progress : NULL,
		.context = &progress,
	};
	struct publisher *publisher;
	struct error error;
	bool has_failed = replay_run(&plan, &publisher, &error) < 0;

	if (progress.is_shown)
		fputs("               \r", stderr);
	if (has_failed)
		print_message("%s", error.text);
	if (options->lists_spans && (!has_failed || spans.recorded))
		print_spans(&spans, options->json);
	span_list_fini(&spans);
	if (publisher && wants_table)
		summary_print(stdout, publisher_profile(publisher), TABLE_ROWS);
	if (publisher && !quiet) {
		fflush(stdout); /* hints come after the table */
		publisher_give_hints(publisher);
	}
	if (publisher)
		has_failed |= publisher_write_files(publisher, report_file, &quiet) < 0;
	publisher_free(publisher);
	if (fflush(stdout) != 0 || ferror(stdout)) {
		print_message("can't write to standard output: %s", strerror(errno));
		has_failed = true;
	}
	return has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
