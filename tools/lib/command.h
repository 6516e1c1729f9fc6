/* What the subcommands of `ringprof` share: parsing, and parts of their tables of options. */
#ifndef TOOLS_LIB_COMMAND_H
#define TOOLS_LIB_COMMAND_H

#include "exporter/options/parse.h"
#include "tools/lib/print.h"

/* Returned in place of an exit status, when the command should go on. */
#define COMMAND_CONTINUE (-1)

/* Parses the command line. Returns COMMAND_CONTINUE, or an exit status once it has printed the help
 * or an error. */
int command_parse(const struct command *command, char **argv, struct command_line *line);

/* For `run` and `doctor`, which take the flag of every setting. */
extern const struct command_option all_settings_options[];
extern const struct flag_advice all_settings_advice[];
extern const char all_settings_epilogue[];

/* For --type. */
void command_list_measures(struct choice_list *choices);

/* The options of the commands that talk to a running exporter. The command's values must be a
 * struct remote_target, or start with one. */
extern const struct command_option exporter_folder_options[];
extern const struct command_option host_choice_options[];

#endif
