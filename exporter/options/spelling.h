/* Guesses what a misspelt subcommand, flag or variable was meant to be. */
#ifndef EXPORTER_OPTIONS_SPELLING_H
#define EXPORTER_OPTIONS_SPELLING_H

#include "shm/settings/table.h"

/* Whether `typed` is one typo away from `word`, or two for a long word. Case and '_' for '-' don't
 * count as typos. */
bool spelling_is_near(const char *typed, const char *word);

/* Whether `typed` is near one of the setting's names, or is what Pyroscope's SDKs call it, such as
 * server-address or application-name. */
bool spelling_suggests_setting(const char *typed, const struct setting *row);

/* Finds the next variable from *cursor on that looks like a misspelling of one of ours, and writes
 * a warning about it to `note`. Returns false when there are no more. */
bool spelling_next_stray_variable(char *const **cursor, struct error *note);

#endif
