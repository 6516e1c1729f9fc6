/* `ringprof replay`: turns captures and rings into any output. */
#include "shm/settings/output_format.h"
#include "tools/command/subcommands.h"
#include "tools/lib/replay_delivery.h"
#include "tools/lib/replay_options.h"
#include <sys/stat.h>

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
