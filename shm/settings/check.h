/* Checks the settings against each other, once all sources are read. */
#ifndef SHM_SETTINGS_CHECK_H
#define SHM_SETTINGS_CHECK_H

#include "shm/settings/settings.h"

/* Checks the settings in `scopes`. If the tags would not fit a ring, it shortens the longest
 * values. */
int settings_check(struct settings *settings, unsigned scopes, struct error *error);
/* Whether a ring has room for these tags without shortening. */
bool settings_tags_fit(const struct setting_pairs *tags);

#endif
