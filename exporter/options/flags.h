/*
 * The table that declares a command's options, and the list of flags that it expands to. The
 * parser, --help, the man pages and the shell completions all work from that list.
 */
#ifndef EXPORTER_OPTIONS_FLAGS_H
#define EXPORTER_OPTIONS_FLAGS_H

#include "shm/settings/choices.h"

#define FLAG_NAME_BYTES 48
#define MAX_FLAGS 256

/* One row of a command's table. Exactly one of the first four fields is set; a row with none of
 * them ends the table. */
struct command_option {
	const char *name;    /* an option of the command's own, without the dashes */
	const char *setting; /* the flag of this setting, from shm/settings/table.c */
	const struct command_option *shared; /* the rows of a table that several commands share */
	unsigned scopes; /* the flags of all settings in these scopes, with their own help */

	bool has_no_effect; /* accepted only because a release did, and warned of */
	/* The value's name in help. NULL for an own option that takes no value; for a setting, NULL
	 * keeps the setting's own. */
	const char *argument;
	const char *help; /* NULL: accepted, but not listed. May hold CHOICES() */

	/* The rest is for own options. The field at `field_off` in the command's values is a bool
	 * if there is no `argument`, else a const char *, or whatever `parse` writes. */
	size_t field_off;
	int (*parse)(void *field, const char *name, char *value, struct error *error);
	const char *needs; /* for the message about a missing value. May hold CHOICES() */
	void (*list_choices)(struct choice_list *choices);
};

/* The message for a flag that we don't have, but that people know from other tools. */
struct flag_advice {
	const char *flag; /* with its dashes; NULL ends the list */
	const char *message;
};

struct command_line {
	/* The caller of options_parse sets these two. Each may be NULL if the table has no rows for
	 * it. */
	void *values;
	struct settings *settings;
	char **operands; /* in argv; they end with NULL */
	size_t operand_count;
};

struct command {
	const char *name;
	const char *summary;
	const char *usage; /* what follows the name in the synopsis */
	/* Paragraphs before and after the list of options. Examples are indented. */
	const char *description;
	const char *epilogue; /* or NULL */
	const struct command_option *options;
	const struct flag_advice *advice; /* or NULL */

	size_t max_operands;
	bool operand_ends_options; /* otherwise flags may follow operands */
	/* What a shell offers as operands: "FILE", "COMMAND", a list of words, or NULL. */
	const char *completes;
	void *values; /* the struct that its own options fill in, with their defaults; or NULL */
	/* Returns the exit status. */
	int (*run)(const struct command_line *line);
};

/* One long name that a command accepts. A setting may have several, such as --tag and --tags. */
struct flag {
	char name[FLAG_NAME_BYTES];
	char letter;          /* of the short form, or 0 */
	const char *argument; /* NULL when it needs no value */
	bool is_listed;       /* in help */
	bool turns_off;       /* it is the --no-NAME form */
	const char *heading;  /* of the group that it starts in help, or NULL */
	const struct command_option *option;
	const struct setting *setting; /* NULL for an own option */
};

/* In the order of the table. The last is always --help. */
struct flag_list {
	struct flag items[MAX_FLAGS];
	size_t count;
};

void flags_of_command(const struct command *command, struct flag_list *flags);

/* Without aliases. */
void flag_choices(const struct flag *flag, struct choice_list *choices);
/* Returns `pattern` with the flag's choices in place of CHOICES(). */
struct help_text flag_fill_in(const struct flag *flag, const char *pattern);

#endif
