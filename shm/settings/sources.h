/* Functions for the code that loads settings from flags and from each family of variables. */
#ifndef SHM_SETTINGS_SOURCES_H
#define SHM_SETTINGS_SOURCES_H

#include "shm/settings/table.h"

#define OTLP_PROFILES_PATH "/v1development/profiles"

struct setting_input setting_input_for(struct settings *settings, const struct setting *row);
/* Parses `value` into the input's field, and marks that as given. `source` is the flag or variable
 * that it came from, for the error message. */
int setting_apply(struct setting_input *input, const char *source, const char *value,
		  struct error *error);
/* Sets the setting `name` unless it is already given. Pairs are merged, and a key that is already
 * there keeps its value. `source` is as above. */
int setting_set_if_unset(struct settings *settings, const char *name, const char *source,
			 const char *value, struct error *error);

/* As getenv, but also NULL if `variable` is NULL or holds only blanks or empty quotes. */
const char *setting_variable_value(const char *variable);

#endif
