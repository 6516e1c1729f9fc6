/* `ringprof replay`: turns captures and rings into any output. */
#include "exporter/output/files/output.h"
#include "exporter/output/formats/hot_table.h"
#include "exporter/output/hints.h"
#include "exporter/service/captures.h"
#include "shm/base/clock.h"
#include "shm/settings/output_format.h"
#include "tools/command/command.h"
#include "tools/command/replay/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TABLE_ROWS 20
#define FIRST_PROGRESS_NS (500 * NS_PER_MS)
#define PROGRESS_NS (100 * NS_PER_MS)

static uint64_t progress_due_ns;
static bool progress_shown;

/* The cursor stays at the line's start, so that a warning overwrites it. */
static void show_progress(uint64_t done_bytes, uint64_t all_bytes)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (now_ns < progress_due_ns)
		return;
	progress_due_ns = now_ns + PROGRESS_NS;
	progress_shown = true;
	fprintf(stderr, "replaying: %3.0f%%\r", 100.0 * (double)done_bytes / (double)all_bytes);
}

static void report_file(void *quiet, const char *path, const char *description, int result)
{
	if (result < 0)
		print_message("can't write %s: %s", path, strerror(-result));
	else if (!*(const bool *)quiet)
		print_message("wrote %s", description);
}

static int write_outputs(const struct settings *settings, const struct profile *profile)
{
	bool quiet = settings->quiet;
	int status = EXIT_SUCCESS;

	for (size_t i = 0; i < settings->outputs.count; i++) {
		const char *path = settings->outputs.items[i];

		if (!capture_is_output(path) &&
		    output_write_each(path, profile, report_file, &quiet) < 0)
			status = EXIT_FAILURE;
	}
	return status;
}

static void give_hints(const struct profile *profile)
{
	struct hints hints = {0};

	fflush(stdout); /* they come after the table */
	hints_say(&hints, profile);
	hints_fini(&hints);
}

int replay_deliver(const struct replay_options *options, char *const *paths, size_t count)
{
	const struct settings *settings = &options->settings;
	bool wants_table = !settings->server && settings->outputs.count == 0;
	bool wants_profile = wants_table;
	struct replay_plan plan = {
		.settings = settings,
		.paths = paths,
		.path_count = count,
		.filter = options->filter,
		.shift_to_now = options->shift_to_now,
		.progress = isatty(STDERR_FILENO) && !settings->quiet ? show_progress : NULL,
	};
	struct profile *profile = NULL;
	struct error error;

	for (size_t i = 0; i < settings->outputs.count; i++)
		wants_profile |= !capture_is_output(settings->outputs.items[i]);
	progress_due_ns = clock_ns(CLOCK_MONOTONIC) + FIRST_PROGRESS_NS;

	int result = replay_run(&plan, wants_profile ? &profile : NULL, &error);
	if (progress_shown)
		fputs("               \r", stderr);
	if (result < 0)
		print_message("%s", error.text);
	if (profile && wants_table)
		hot_table_print(stdout, profile, TABLE_ROWS);

	if (profile && !settings->quiet)
		give_hints(profile);
	int status = profile ? write_outputs(settings, profile) : EXIT_SUCCESS;
	profile_free(profile);
	if (fflush(stdout) != 0 || ferror(stdout)) {
		print_message("can't write to standard output: %s", strerror(errno));
		status = EXIT_FAILURE;
	}
	return result < 0 ? EXIT_FAILURE : status;
}

static bool is_same_file(const char *one, const char *other)
{
	struct stat a, b;

	return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

static int check_files(const struct replay_options *options)
{
	const struct setting_list *outputs = &options->settings.outputs;

	if (options->words.count == 0) {
		print_message(
			"replay needs a capture or a ring: ringprof replay FILE... [-o FILE]");
		return EXIT_USAGE;
	}
	for (size_t i = 0; i < outputs->count; i++) {
		for (size_t j = 0; j < options->words.count; j++) {
			if (is_same_file(outputs->items[i], options->words.items[j])) {
				print_message("%s is both an input and an output",
					      options->words.items[j]);
				return EXIT_USAGE;
			}
		}
	}
	return COMMAND_CONTINUE;
}

static int replay_main(char **argv)
{
	struct replay_options options;
	int status = replay_options_read(&options, &replay_subcommand, argv);

	if (status == COMMAND_CONTINUE)
		status = check_files(&options);
	if (status == COMMAND_CONTINUE)
		status = replay_deliver(&options, options.words.items, options.words.count);
	replay_options_fini(&options);
	return status;
}

static const struct command_option own_options[] = {
	{.setting = "output", .help = OUTPUT_ENDINGS_IN_WORDS},
	{.setting = "server", .help = "Send a profile for each --interval of the recording"},
	{.name = "shift-to-now",
	 .help = "Move its times, so that it ends now",
	 .field_off = offsetof(struct replay_options, shift_to_now)},
	{.shared = replay_filter_options},
	{.setting = "debug-path", .help = "Where to look for binaries and debug files"},
	{.setting = "quiet", .help = "Print only problems"},
	{.shared = replay_delivery_options},
	{0},
};

const struct command replay_subcommand = {
	.name = "replay",
	.summary = "Make a profile of captures and rings, or send them to a server",
	.usage = "FILE... [-o FILE]... [--server URL] [OPTION]...",
	.description =
		"Makes a profile of captures (.rcap) and rings (.ring). With neither --output nor\n"
		"--server, prints the hottest functions.\n"
		"\n"
		"  ringprof replay crash.rcap --last 5s -o crash.html\n"
		"  ringprof replay day*.rcap --server localhost:4040 --shift-to-now\n",
	.options = own_options,
	.epilogue = "Stack rules and the server's credentials are as in `ringprof run --help`.\n",
	.max_operands = SIZE_MAX,
	.completes = "FILE",
	.run = replay_main,
};
