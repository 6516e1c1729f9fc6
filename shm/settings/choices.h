/* Lists the words that a setting can be set to, for parsing and for help. */
#ifndef SHM_SETTINGS_CHOICES_H
#define SHM_SETTINGS_CHOICES_H

#include "shm/settings/table.h"

#define MAX_CHOICES 48

/* In a help text, a placeholder for the list of choices. `last_joint` goes before the last one, so
 * CHOICES(" or ") becomes "a, b or c". */
#define CHOICES(last_joint) "{" last_joint "}"

struct choice_list {
	struct setting_choice items[MAX_CHOICES];
	size_t count;
};

struct help_text {
	char text[512];
};

/* Empty for a setting that takes any text or number. */
void choices_of_setting(const struct setting *row, struct choice_list *choices);
/* Leaves only the first word for each value. */
void choices_drop_aliases(struct choice_list *choices);
/* Returns `pattern` with its CHOICES placeholder, if it has one, filled in. */
struct help_text choices_fill_in(const char *pattern, const struct choice_list *choices);

/* The row's `accepts`, with its placeholder filled in. */
struct help_text setting_accepts(const struct setting *row);

#endif
