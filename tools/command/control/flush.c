#include "tools/command/command.h"
#include "tools/lib/remote.h"

#include <stdlib.h>

/* The exporter sets the real deadline, from its stop-timeout of at most an hour. */
#define TIMEOUT_MS (2 * 3600 * 1000)

static const char usage[] =
	"Usage: ringprof flush [--dir FOLDER]\n"
	"Has a running exporter send what it holds and write its files, and waits.\n"
	"Fails unless all was delivered.\n\n" REMOTE_DIR_HELP;

int flush_main(char **argv)
{
	const char *folder = NULL;
	const struct remote_flag flags[] = {{"--dir", &folder, false}, {0}};
	int exit_status = remote_read_flags(argv, usage, flags, 0);

	if (exit_status >= 0)
		return exit_status;

	json_t *reply = remote_call(folder, json_pack("{ss}", "command", "flush"), TIMEOUT_MS);
	if (!reply)
		return EXIT_FAILURE;
	json_decref(reply);
	return EXIT_SUCCESS;
}
