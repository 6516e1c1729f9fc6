/* The options that `replay`, `snapshot` and `inspect` share. */
#ifndef TOOLS_LIB_REPLAY_OPTIONS_H
#define TOOLS_LIB_REPLAY_OPTIONS_H

#include "exporter/replay/replay.h"
#include "tools/lib/command.h"

struct replay_options {
	struct settings settings;
	struct replay_filter filter;
	/* These two lists, like the filter's, point into argv. */
	struct setting_list words; /* the operands */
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

/* Parses the command line and loads the environment. Returns as command_parse does. Call
 * replay_options_fini whatever it returns. */
int replay_options_read(struct replay_options *options, const struct command *command, char **argv);
void replay_options_fini(struct replay_options *options);

#endif
