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
	bool lists_spans;
	size_t span_rows; /* 0 when not given */
};

/* For a command that compares two sides. Its values must start with this. */
struct replay_side_options {
	struct replay_options both;
	struct replay_filter sides[2];
};

/* --last, --tag and the other options that choose samples. */
extern const struct command_option replay_filter_options[];
/* The same for one side each, with --before- or --after- in front. Help does not list them. */
extern const struct command_option replay_side_filter_options[];
/* --spans, and the options that go with it. */
extern const struct command_option replay_span_list_options[];
/* The settings for stack rules and for sending to a server, which help leaves to `ringprof run`. */
extern const struct command_option replay_delivery_options[];

/* For an option that may be repeated: appends its value to a struct setting_list. */
int replay_options_append(void *field, const char *name, char *value, struct error *error);

/* Checks the options and loads the environment. Returns false, after a message, if they are wrong.
 */
bool replay_options_complete(const struct command_line *line);

/* For a command that has replay_span_list_options. Returns false after a message. */
bool replay_options_check_span_list(const struct replay_options *options);

/* Whether it has any condition other than on types. */
bool replay_options_has_filter(const struct replay_filter *filter);
/* Completes each side's filter with the conditions that are for both. A side's own take the place
 * of those, except that tags add up. Returns false, after a message, if the result is wrong. */
bool replay_options_complete_sides(struct replay_side_options *options);

#endif
