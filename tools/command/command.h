/* What the subcommands of `ringprof` share. */
#ifndef TOOLS_COMMAND_COMMAND_H
#define TOOLS_COMMAND_COMMAND_H

#include "shm/settings/settings.h"

#include <limits.h>

#define EXIT_USAGE 2
#define LIBRARY_NAME "libringprof.so"
#define HEAP_LIBRARY_NAME "libringprof-heap.so"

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

/* On standard output. Only `text` may come from elsewhere: it can't steer the terminal. */
void print_text(const char *before, const char *text, const char *after);
/* One line on standard error, after the program's name. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Reads flags up to `--` or the first other word, and leaves *argv there. Prints `usage` and the
 * flags for --help, and then returns 1. Says what is wrong before it returns -errno. */
int command_read_flags(struct settings *settings, const char *usage, char ***argv);

/* The other parts of ringprof, in a build folder or installed. */
int command_find_library(char path[PATH_MAX], struct error *error);
int command_find_heap_hooks(const char *library, char path[PATH_MAX], struct error *error);
int command_find_exporter(const struct settings *settings, char path[PATH_MAX],
			  struct error *error);

#endif
