/* Runs a replay for `ringprof replay` and `ringprof snapshot`, and tells the user how it goes. */
#ifndef TOOLS_LIB_REPLAY_DELIVERY_H
#define TOOLS_LIB_REPLAY_DELIVERY_H

#include "exporter/options/flags.h"

/* Replays into the outputs and the server, or else prints the hottest functions. Returns the exit
 * status. */
int replay_deliver(const struct command_line *line, char *const *paths, size_t count);

#endif
