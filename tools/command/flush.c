/* `ringprof flush`: has a running exporter deliver what it holds. */
#include "tools/command/subcommands.h"
#include "tools/lib/remote.h"

#include <stdlib.h>

/* The exporter sets the real deadline, from its stop-timeout of at most an hour. */
#define TIMEOUT_MS (2 * 3600 * 1000)

static int flush_main(const struct command_line *line)
{
	const struct remote_target *target = line->values;
	json_auto_t *reply =
		remote_call(target->folder, json_pack("{ss}", "command", "flush"), TIMEOUT_MS);

	return reply ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command flush_subcommand = {
	.name = "flush",
	.summary = "Have a running exporter deliver what it holds, now",
	.usage = "[--dir FOLDER]",
	.description = "Has a running exporter send what it holds and write its files, and waits.\n"
		       "Fails unless all was delivered.\n",
	.options = exporter_folder_options,
	.values = &(struct remote_target){},
	.run = flush_main,
};
