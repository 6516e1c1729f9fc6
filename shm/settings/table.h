/* The table of settings, for code that walks it: flags, help and the environment. */
#ifndef SHM_SETTINGS_TABLE_H
#define SHM_SETTINGS_TABLE_H

#include "shm/settings/settings.h"

struct setting;
struct text_buffer;

/* One value on its way into a field. */
struct setting_input {
	struct settings *settings;
	const struct setting *row;
	void *field;
	char *text;       /* a private copy, without surrounding blanks or quotes */
	char quote;       /* the one taken off, whose bytes are still around `text`; or 0 */
	bool single;      /* one item of a list, in which a comma is no separator */
	bool keep_given;  /* pairs: a key that is already there wins */
	char reason[256]; /* why it was refused, where the row's `accepts` wouldn't say */
};

struct setting_type {
	int (*parse)(struct setting_input *input);
	/* Writes what `parse` reads back, or nothing when unset. NULL: another row carries it. */
	void (*format)(const struct setting *row, const void *field, struct text_buffer *out);
	void (*release)(void *field);
	bool merges; /* sources add up, where otherwise the first wins */
};

struct setting_choice {
	const char *word; /* the first word for a value is its proper name */
	uint32_t value;
};

struct setting {
	const char *name;
	const char *item_name; /* the flag that adds one item: --tag for tags */
	const char *fallback;  /* the variable that Pyroscope's SDKs read */
	const char *argument;  /* as shown in help; NULL for a flag that needs no value */
	const char *preset;    /* the default, as a user would type it */
	const char *heading;   /* in help, of the group that starts with this row */
	const char *help;
	const char *accepts;
	const struct setting_type *type;
	const struct setting_choice *choices; /* ends with {0}; read it with choices_of_setting */
	size_t field_off;
	uint64_t min;
	uint64_t max;
	unsigned scope;
	char letter;              /* the short flag, if any */
	bool takes_profile_kinds; /* the kinds in the table of profile types are choices too */
	bool secret;              /* the value may hold credentials, and is never shown */
};

#define SETTING_VARIABLE_BYTES 48

extern const struct setting settings_table[];
extern const size_t settings_table_rows;

/* By `name` or `item_name`, with dashes or underscores. NULL when there is none. */
const struct setting *settings_find(const char *name);
void setting_variable(const struct setting *row, char variable[SETTING_VARIABLE_BYTES]);

/* Whether a source has set the field at this offset in struct settings. */
bool settings_is_given(const struct settings *settings, size_t field_off);
void settings_mark_given(struct settings *settings, size_t field_off);

#endif
