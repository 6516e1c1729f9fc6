/*
 * Parses a command line with getopt_long, from the command's table of options.
 *
 * The forms are --name VALUE, --name=VALUE, -o VALUE, -oVALUE and -o=VALUE. A setting that is on or
 * off takes --name, --no-name or --name=off. A long name may be in any case and have '_' for '-',
 * but may not be abbreviated. Short flags can't be combined. `--` ends the options.
 */
#ifndef EXPORTER_OPTIONS_PARSE_H
#define EXPORTER_OPTIONS_PARSE_H

#include "exporter/options/flags.h"

#define OPTIONS_HELP 1

/* Returns 0, OPTIONS_HELP as soon as it meets --help, or -errno. `argv` starts with the command's
 * name and ends with NULL; the operands are moved up behind the name. A value that may be secret is
 * overwritten in argv, where other users could read it. Not thread-safe, like getopt_long. */
int options_parse(const struct command *command, char **argv, struct command_line *line,
		  struct error *error);

#endif
