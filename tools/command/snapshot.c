/* `ringprof snapshot`: saves what the rings of running hosts hold now. */
#include "exporter/base/memory.h"
#include "exporter/capture/format.h"
#include "shm/session/sweep.h"
#include "shm/settings/output_format.h"
#include "shm/settings/text.h"
#include "tools/command/subcommands.h"
#include "tools/lib/replay_delivery.h"
#include "tools/lib/replay_options.h"
#include "tools/lib/ring_folders.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int take_snapshots(const struct command_line *line, const struct interner *folders)
{
	const struct replay_options *options = line->values;
	struct settings *settings = line->settings;
	struct error error;
	char **paths = memory_zeroed(folders->count, sizeof *paths);
	int status = EXIT_FAILURE;
	bool failed = false;
	size_t count = 0;

	for (uint32_t id = 0; id < folders->count; id++) {
		const char *folder = interner_key(folders, id, NULL);
		int fd = ring_folders_capture(settings, folder);

		failed |= fd < 0;
		if (fd < 0)
			print_message("can't read the rings in %s: %s", folder, strerror(-fd));
		else if (lseek(fd, 0, SEEK_END) <= (off_t)sizeof(struct chunk_header))
			close(fd);
		else
			paths[count++] = memory_format("/dev/fd/%d", fd);
	}
	if (count == 0 && !failed)
		print_message("found no samples: no program is being profiled%s",
			      options->folders.count ? " there"
						     : "; for a sidecar's folder, give --dir");
	if (count && !settings->server && !settings->outputs.count && !options->lists_spans &&
	    command_add_dated_output(settings, "snapshot", CAPTURE_SUFFIX, &error) < 0)
		print_message("%s", error.text);
	else if (count)
		status = replay_deliver(line, paths, count);
	while (count)
		free(paths[--count]);
	free(paths);
	return failed ? EXIT_FAILURE : status;
}

static int snapshot_main(const struct command_line *line)
{
	const struct replay_options *options = line->values;
	AUTO(interner) folders = {0};

	if (!replay_options_complete(line) || !replay_options_check_span_list(line->values))
		return EXIT_USAGE;
	if (line->operand_count)
		return print_failure(
			EXIT_USAGE,
			"snapshot takes only options, such as --dir FOLDER and -o FILE, not \"%s\"",
			line->operands[0]);
	for (size_t i = 0; i < options->folders.count; i++)
		interner_add_text(&folders, options->folders.items[i]);
	if (folders.count == 0)
		ring_folders_find(&folders);
	return take_snapshots(line, &folders);
}

static const struct command_option own_options[] = {
	{.name = "dir",
	 .argument = "FOLDER",
	 .help = "A folder of rings; by default all of yours",
	 .field_off = offsetof(struct replay_options, folders),
	 .parse = replay_options_append},
	{.setting = "output", .help = ".rcap, or any output of `ringprof replay`"},
	{.shared = replay_span_list_options},
	{.shared = replay_filter_options},
	{.setting = "server"},
	{.name = "shift-to-now", .field_off = offsetof(struct replay_options, shift_to_now)},
	{.setting = "debug-path"},
	{.setting = "quiet"},
	{.shared = replay_delivery_options},
	{0},
};

const struct command snapshot_subcommand = {
	.name = "snapshot",
	.summary = "Save what the rings of running programs hold now",
	.usage = "[--dir FOLDER]... [-o FILE]... [OPTION]...",
	.description =
		"Saves the samples that the rings of running programs hold now, with their names.\n"
		"Without --output or --spans, writes a capture in the current folder.\n",
	.options = own_options,
	.max_operands = SIZE_MAX, /* snapshot_main refuses them, with advice */

	.values = &(struct replay_options){},
	.run = snapshot_main,
};
