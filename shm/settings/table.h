/* The table that declares the settings, for the code that walks it: flags, help and the
 * environment. */
#ifndef SHM_SETTINGS_TABLE_H
#define SHM_SETTINGS_TABLE_H

#include "shm/settings/settings.h"

struct setting;
struct text_buffer;

/* A value that is being parsed into a field. */
struct setting_input {
	struct settings *settings;
	const struct setting *row;
	void *field;
	char *text;      /* a private copy, without surrounding blanks or quotes */
	char quote;      /* the quote that was stripped, or 0. Its two bytes still enclose `text` */
	bool single;     /* it is one item of a list, so a comma is part of it */
	bool keep_given; /* pairs: a key that is already there wins */
	char reason[256]; /* why it was refused, if the row's `accepts` doesn't explain that */
};

struct setting_type {
	int (*parse)(struct setting_input *input);
	/* Writes the value as text that `parse` accepts, or nothing when it is unset. NULL if
	 * another row formats the same field. */
	void (*format)(const struct setting *row, const void *field, struct text_buffer *out);
	void (*release)(void *field);
	bool merges; /* the values of all sources are combined; otherwise the first wins */
};

struct setting_choice {
	const char *word; /* later words with the same value are aliases */
	uint32_t value;
};

struct setting {
	const char *name;
	const char *item_name; /* the flag that adds one item: --tag for tags */
	const char *fallback;  /* the variable that Pyroscope's SDKs read */
	const char *argument;  /* as shown in help; NULL for a flag that needs no value */
	const char *preset;    /* the default, as a user would type it */
	const char *heading;   /* the title, in help, of the group that this row starts */
	const char *help;      /* this and `accepts` may hold CHOICES() */
	const char *accepts;   /* describes the valid values, for error messages */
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
#define SETTINGS_TABLE_END (settings_table + settings_table_rows)

/* By `name` or `item_name`, with dashes or underscores. NULL when there is none. */
const struct setting *settings_find(const char *name);
void setting_variable(const struct setting *row, char variable[SETTING_VARIABLE_BYTES]);

#define SETTING_FIELD(member) offsetof(struct settings, member)

_Static_assert(SETTING_FIELD(given) <= 8 * sizeof((struct settings *)0)->given,
	       "a bit for each field");

/* Whether a source has set the field at this offset. Rows may share a field, as a token and its
 * file do. */
static inline bool settings_is_given(const struct settings *settings, size_t field_off)
{
	return settings->given[field_off / 64] >> field_off % 64 & 1;
}

static inline void settings_mark_given(struct settings *settings, size_t field_off)
{
	settings->given[field_off / 64] |= UINT64_C(1) << field_off % 64;
}

#endif
