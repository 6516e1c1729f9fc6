/* The command line that `replay`, `snapshot` and `inspect` share. */
#ifndef TOOLS_COMMAND_REPLAY_OPTIONS_H
#define TOOLS_COMMAND_REPLAY_OPTIONS_H

#include "exporter/replay/replay.h"

#define OPTIONS_FILTER_HELP                                                                        \
	"  --last TIME                Only the last TIME, such as 5s\n"                            \
	"  --from WHEN, --to WHEN     A time after the start (90s), before the end (-5s),\n"       \
	"                             or of day (14:05, 2026-03-01T14:05Z, @UNIX_TIME)\n"          \
	"  --profile KINDS            Only these of cpu, heap and wall\n"                          \
	"  --tag KEY=VALUE            Only samples with this tag; may be repeated\n"               \
	"  --app NAME                 Only this application; may be repeated\n"                    \
	"  --pid PID                  Only this process; may be repeated\n"                        \
	"  --thread ID|NAME           Only this thread; may be repeated\n"

/* The flags that a subcommand takes, beside the exporter's settings. */
enum option_set {
	OPTIONS_FILTER = 1 << 0, /* and --shift-to-now */
	OPTIONS_JSON = 1 << 1,
	OPTIONS_DIR = 1 << 2,
};

struct replay_options {
	struct settings settings;
	struct replay_filter filter;
	struct setting_list words; /* what is no flag; like the filter's, borrowed from argv */
	struct setting_list folders;
	bool shift_to_now;
	bool json;
};

/* Returns -1 to go on, or else the exit status: it prints `usage` for --help. Call fini anyway. */
int replay_options_read(struct replay_options *options, char **argv, unsigned sets,
			const char *usage);
void replay_options_fini(struct replay_options *options);

/* Replays into the outputs and the server, or else prints the hottest functions. Returns the exit
 * status. */
int replay_deliver(const struct replay_options *options, char *const *paths, size_t count);

#endif
