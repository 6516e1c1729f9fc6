#include "exporter/options/spelling.h"

#include "shm/settings/text.h"

#include <stdio.h>
#include <string.h>

#define PREFIX "RINGPROF_"
#define MAX_NAME_BYTES 64
#define TWO_TYPOS_FROM_BYTES 10

static bool same_letter(char typed, char letter)
{
	return text_matches(&typed, 1, (char[]){letter, '\0'});
}

/* A typo is a letter that is missing, added, wrong, or swapped with the next. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than `typos` */
static bool is_within(const char *typed, const char *word, int typos)
{
	while (*typed && *word && same_letter(*typed, *word))
		typed++, word++;
	if (!*typed && !*word)
		return true;
	if (typos-- == 0)
		return false;
	if ((*typed && is_within(typed + 1, word, typos)) ||
	    (*word && is_within(typed, word + 1, typos)))
		return true;
	if (!*typed || !*word)
		return false;
	return is_within(typed + 1, word + 1, typos) ||
	       (same_letter(typed[1], word[0]) && word[1] && same_letter(typed[0], word[1]) &&
		is_within(typed + 2, word + 2, typos));
}

bool spelling_is_near(const char *typed, const char *word)
{
	return is_within(typed, word, strlen(word) < TWO_TYPOS_FROM_BYTES ? 1 : 2);
}

bool spelling_suggests_setting(const char *typed, const struct setting *row)
{
	return spelling_is_near(typed, row->name) ||
	       (row->item_name && spelling_is_near(typed, row->item_name)) ||
	       (row->fallback && text_is_word(typed, strchr(row->fallback, '_') + 1));
}

static const struct setting *guess_setting(const char *typed)
{
	for (size_t i = 0; i < settings_table_rows; i++)
		if (spelling_suggests_setting(typed, &settings_table[i]))
			return &settings_table[i];
	return NULL;
}

static bool is_a_variable(const char *name)
{
	char variable[SETTING_VARIABLE_BYTES];

	for (size_t i = 0; i < settings_table_rows; i++) {
		setting_variable(&settings_table[i], variable);
		if (strcmp(name, variable) == 0)
			return true;
	}
	return false;
}

/* Only near misses count, because ringprof's parts and its users' scripts have other RINGPROF_
 * variables that are not settings. */
bool spelling_next_stray_variable(char *const **cursor, struct error *note)
{
	while (**cursor) {
		const char *entry = *(*cursor)++;
		char variable[SETTING_VARIABLE_BYTES];
		char name[MAX_NAME_BYTES];

		snprintf(name, sizeof name, "%.*s", (int)strcspn(entry, "="), entry);
		if (strncmp(name, PREFIX, strlen(PREFIX)) != 0 || is_a_variable(name))
			continue;
		const struct setting *row = guess_setting(name + strlen(PREFIX));
		if (!row)
			continue;
		setting_variable(row, variable);
		error_set(note, 0, "%s is ignored; did you mean %s?", name, variable);
		return true;
	}
	return false;
}
