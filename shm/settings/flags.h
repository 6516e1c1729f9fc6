/* Settings as command-line flags. For the programs; the collector has no use for it. */
#ifndef SHM_SETTINGS_FLAGS_H
#define SHM_SETTINGS_FLAGS_H

#include "shm/settings/settings.h"

#include <stdio.h>

/* Takes the flag at argv[0] if it names a setting in `scopes`: --name VALUE, --name=VALUE, -o
 * VALUE, -oVALUE, and for a switch --name or --no-name. `argv` ends with NULL. Returns how many
 * arguments it used, or -errno; a program looks for its own flags first. A value that may be secret
 * is overwritten in argv, where other users could read it. */
int settings_take_flag(struct settings *settings, unsigned scopes, char **argv,
		       struct error *error);

/* Lists the flags of the settings in `scopes`, for --help. */
void settings_print_flags(FILE *stream, unsigned scopes);

#endif
