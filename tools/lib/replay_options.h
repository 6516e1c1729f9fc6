/* The options that `replay`, `snapshot` and `inspect` share. */
#ifndef TOOLS_LIB_REPLAY_OPTIONS_H
#define TOOLS_LIB_REPLAY_OPTIONS_H

#include "exporter/replay/replay.h"
#include "tools/lib/command.h"

struct replay_options {
	/* Their lists point into argv, and last as long as the program. */
	struct replay_filter filter;
	struct setting_list folders;
	bool shift_to_now;
	bool json;
};

/* --last, --tag and the other options that choose samples. */
extern const struct command_option replay_filter_options[];
/* The settings for stack rules and for sending to a server, which help leaves to `ringprof run`. */
extern const struct command_option replay_delivery_options[];

/* For an option that may be repeated: appends its value to a struct setting_list. */
int replay_options_append(void *field, const char *name, char *value, struct error *error);

/* Checks the options and loads the environment. Returns false, after a message, if they are wrong.
 */
bool replay_options_complete(const struct command_line *line);

#endif
