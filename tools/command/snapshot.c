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

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int add_default_output(struct settings *settings)
{
	struct error error;
	time_t now = time(NULL);
	char stamp[32] = "";
	char name[96];
	struct tm local;

	if (settings->server || settings->outputs.count)
		return 0;
	if (localtime_r(&now, &local))
		strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", &local);
	snprintf(name, sizeof name, "ringprof-snapshot-%s-%d" CAPTURE_SUFFIX, stamp, (int)getpid());

	int result = settings_set(settings, "output", name, &error);
	if (result < 0)
		print_message("%s", error.text);
	return result;
}

static int take_snapshots(struct replay_options *options, const struct interner *folders)
{
	char **paths = memory_zeroed(folders->count, sizeof *paths);
	int status = EXIT_FAILURE;
	bool failed = false;
	size_t count = 0;

	for (uint32_t id = 0; id < folders->count; id++) {
		const char *folder = interner_key(folders, id, NULL);
		int fd = ring_folders_capture(&options->settings, folder);

		failed |= fd < 0;
		if (fd < 0)
			print_message("can't read the rings in %s: %s", folder, strerror(-fd));
		else if (lseek(fd, 0, SEEK_END) <= (off_t)sizeof(struct chunk_header))
			close(fd);
		else if (asprintf(&paths[count++], "/dev/fd/%d", fd) < 0)
			memory_exhausted();
	}
	if (count == 0 && !failed)
		print_message("found no samples: no program is being profiled%s",
			      options->folders.count ? " there"
						     : "; for a sidecar's folder, give --dir");
	if (count && add_default_output(&options->settings) == 0)
		status = replay_deliver(options, paths, count);
	while (count)
		free(paths[--count]);
	free(paths);
	return failed ? EXIT_FAILURE : status;
}

static int snapshot_main(char **argv)
{
	struct replay_options options;
	struct interner folders = {0};
	int status = replay_options_read(&options, &snapshot_subcommand, argv);

	if (status == COMMAND_CONTINUE && options.words.count) {
		print_message(
			"snapshot takes only options, such as --dir FOLDER and -o FILE, not \"%s\"",
			options.words.items[0]);
		status = EXIT_USAGE;
	}
	for (size_t i = 0; status == COMMAND_CONTINUE && i < options.folders.count; i++)
		interner_add(&folders, options.folders.items[i], strlen(options.folders.items[i]));
	if (status == COMMAND_CONTINUE && folders.count == 0)
		ring_folders_find(&folders);
	if (status == COMMAND_CONTINUE)
		status = take_snapshots(&options, &folders);
	interner_fini(&folders);
	replay_options_fini(&options);
	return status;
}

static const struct command_option own_options[] = {
	{.name = "dir",
	 .argument = "FOLDER",
	 .help = "A folder of rings; by default all of yours",
	 .field_off = offsetof(struct replay_options, folders),
	 .parse = replay_options_append},
	{.setting = "output", .help = ".rcap, or any output of `ringprof replay`"},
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
		"Without --output, writes a capture in the current folder.\n",
	.options = own_options,
	.max_operands = SIZE_MAX, /* snapshot_main refuses them, with advice */
	.run = snapshot_main,
};
