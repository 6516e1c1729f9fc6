/* What the subcommands of `ringprof` share. */
#ifndef TOOLS_COMMAND_COMMAND_H
#define TOOLS_COMMAND_COMMAND_H

#include "shm/settings/settings.h"
#include "tools/lib/print.h"

/* `argv` holds what follows the subcommand's name, then NULL. Each returns the exit status. */
int run_main(char **argv);
int doctor_main(char **argv);
int diff_main(char **argv);
int replay_main(char **argv);
int inspect_main(char **argv);
int snapshot_main(char **argv);
int status_main(char **argv);
int top_main(char **argv);
int flush_main(char **argv);
int set_main(char **argv);
int memory_main(char **argv);

/* Reads flags up to `--` or the first other word, and leaves *argv there. Prints `usage` and the
 * flags for --help, and then returns 1. Says what is wrong before it returns -errno. */
int command_read_flags(struct settings *settings, const char *usage, char ***argv);

#endif
