/* Parses the values of the options that choose spans. Each is a `parse` of struct command_option.
 */
#ifndef TOOLS_LIB_SPAN_OPTIONS_H
#define TOOLS_LIB_SPAN_OPTIONS_H

#include "shm/base/error.h"

/* Rewrites a span's or a trace's id in place, into lower-case hex without leading zeros. */
int span_options_read_id(const char *name, char *value, struct error *error);
/* Into a uint64_t, which is never 0 afterwards. */
int span_options_parse_duration(void *field, const char *name, char *value, struct error *error);

#endif
