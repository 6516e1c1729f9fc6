/* Prints a command's --help from its table of options. */
#ifndef EXPORTER_OPTIONS_HELP_H
#define EXPORTER_OPTIONS_HELP_H

#include "exporter/options/flags.h"

/* `prefix` goes before the command's name: "ringprof " for a subcommand, else "". */
void help_print(const char *prefix, const struct command *command);

/* The two columns of a listed flag: "-o, --output FILE", and what it does. */
struct help_text help_label(const struct flag *flag);
struct help_text help_description(const struct flag *flag);

#endif
