/* What the sources of settings share. */
#ifndef SHM_SETTINGS_SOURCES_H
#define SHM_SETTINGS_SOURCES_H

#include "shm/settings/table.h"

#define OTLP_PROFILES_PATH "/v1development/profiles"

/* NULL too for a variable that holds nothing but blanks or empty quotes. `variable` may be NULL. */
const char *setting_variable_value(const char *variable);
/* Sets the setting `name` unless it has been given; pairs go under those that have. Errors name
 * `source`. */
int setting_offer(struct settings *settings, const char *name, const char *source,
		  const char *value, struct error *error);
/* In place. %00, and whatever is not an escape, stays as it is. */
void setting_decode_percents(char *text);

#endif
