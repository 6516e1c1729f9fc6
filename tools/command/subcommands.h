/* The subcommands of `ringprof`. Each is the file of its name in this folder. */
#ifndef TOOLS_COMMAND_SUBCOMMANDS_H
#define TOOLS_COMMAND_SUBCOMMANDS_H

#include "tools/lib/command.h"

extern const struct command run_subcommand, status_subcommand, top_subcommand, flush_subcommand,
	set_subcommand, memory_subcommand, replay_subcommand, inspect_subcommand,
	snapshot_subcommand, diff_subcommand, doctor_subcommand;

/* In the order of `ringprof --help`, and then NULL. */
extern const struct command *const subcommands[];

#endif
