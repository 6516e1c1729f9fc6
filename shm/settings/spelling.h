/* Guessing what a misspelt name was meant to be. For the programs, like flags.h. */
#ifndef SHM_SETTINGS_SPELLING_H
#define SHM_SETTINGS_SPELLING_H

#include "shm/base/error.h"

#include <stdbool.h>

/* Whether `typed` is a slip of the fingers away from `word`. Case and '_' for '-' are no slips. */
bool spelling_is_near(const char *typed, const char *word);

/* The flag, without its dashes, of a setting in `scopes` that `typed` may stand for. Or NULL. */
const char *spelling_guess_flag(const char *typed, unsigned scopes);

/* Describes the next variable from *cursor on that looks like one of ours but is not, and would
 * be ignored. False when there are no more. */
bool spelling_next_stray_variable(char *const **cursor, struct error *note);

#endif
