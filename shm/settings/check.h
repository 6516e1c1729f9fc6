#ifndef SHM_SETTINGS_CHECK_H
#define SHM_SETTINGS_CHECK_H

#include "shm/settings/settings.h"

/* Checks how the settings in `scopes` fit together, once all sources are read. Shortens the longest
 * tag values where the tags would not fit a ring. */
int settings_check(struct settings *settings, unsigned scopes, struct error *error);
/* Whether a ring has room for them as they are. */
bool settings_tags_fit(const struct setting_pairs *tags);

#endif
