/* `ringprof replay`: turns captures and rings into any output. */
#include "exporter/base/file.h"
#include "shm/settings/output_format.h"
#include "tools/command/subcommands.h"
#include "tools/lib/replay_delivery.h"
#include "tools/lib/replay_options.h"
#include <sys/stat.h>

static bool is_same_file(const char *one, const char *other)
{
	struct stat a, b;

	return stat(one, &a) == 0 && stat(other, &b) == 0 && file_is_same(&a, &b);
}

static int replay_main(const struct command_line *line)
{
	const struct setting_list *outputs = &line->settings->outputs;

	if (!replay_options_complete(line) || !replay_options_check_span_list(line->values))
		return EXIT_USAGE;
	if (line->operand_count == 0)
		return print_failure(
			EXIT_USAGE,
			"replay needs a capture or a ring: ringprof replay FILE... [-o FILE]");
	for (size_t i = 0; i < outputs->count; i++)
		for (char **input = line->operands; *input; input++)
			if (is_same_file(outputs->items[i], *input))
				return print_failure(EXIT_USAGE,
						     "%s is both an input and an output", *input);
	return replay_deliver(line, line->operands, line->operand_count);
}

static const struct command_option own_options[] = {
	{.setting = "output", .help = OUTPUT_ENDINGS_IN_WORDS},
	{.setting = "server", .help = "Send a profile for each --interval of the recording"},
	{.name = "shift-to-now",
	 .help = "Move its times, so that it ends now",
	 .field_off = offsetof(struct replay_options, shift_to_now)},
	{.shared = replay_span_list_options},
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
		"  ringprof replay run.rcap --spans --slower-than 500ms\n"
		"  ringprof replay day*.rcap --server localhost:4040 --shift-to-now\n",
	.options = own_options,
	.epilogue = "Stack rules and the server's credentials are as in `ringprof run --help`.\n",
	.max_operands = SIZE_MAX,
	.completes = "FILE",
	.values = &(struct replay_options){},
	.run = replay_main,
};
