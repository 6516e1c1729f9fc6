/* The list of subcommands. It is apart from main.c because tools/manual links it too. */
#include "tools/command/subcommands.h"

const struct command *const subcommands[] = {
	&run_subcommand,      &status_subcommand, &top_subcommand,    &flush_subcommand,
	&set_subcommand,      &memory_subcommand, &replay_subcommand, &inspect_subcommand,
	&snapshot_subcommand, &diff_subcommand,   &doctor_subcommand, NULL,
};
