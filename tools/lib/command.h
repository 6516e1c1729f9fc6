/* What the subcommands of `ringprof` share: parts of their tables of options, and their settings.
 */
#ifndef TOOLS_LIB_COMMAND_H
#define TOOLS_LIB_COMMAND_H

#include "exporter/options/parse.h"
#include "tools/lib/print.h"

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

/* For a command that reads files. Variables that are meant for live runs must not make it send a
 * recording to a server, overwrite a file, or fail. */
int command_load_offline_settings(struct settings *settings, struct error *error);
/* Makes a name such as ringprof-TITLE-20260301-140500-PID.ENDING the only output. */
int command_add_dated_output(struct settings *settings, const char *title, const char *ending,
			     struct error *error);

#endif
