#include "shm/settings/flags.h"

#include "shm/settings/spelling.h"
#include "shm/settings/table.h"

#include <errno.h>
#include <string.h>

#define HELP_COLUMN 29
#define HELP_WIDTH 80

struct flag {
	const struct setting *row;
	char name[48];
	char *value; /* inside the same argument */
	bool negated;
};

static const char *flag_name(const struct setting *row)
{
	return row->item_name ? row->item_name : row->name;
}

static void read_long_flag(char *text, struct flag *flag)
{
	size_t length = strcspn(text, "=");

	snprintf(flag->name, sizeof flag->name, "%.*s", (int)length, text);
	flag->value = text[length] ? text + length + 1 : NULL;
	flag->row = settings_find(flag->name);
	if (flag->row || flag->value || strncmp(flag->name, "no-", 3) != 0)
		return;
	const struct setting *row = settings_find(flag->name + 3);
	flag->negated = true;
	flag->row = row && !row->argument ? row : NULL;
}

static void read_short_flag(char *text, struct flag *flag)
{
	for (size_t i = 0; i < settings_table_rows && *text; i++) {
		if (settings_table[i].letter != *text)
			continue;
		flag->row = &settings_table[i];
		flag->value = text[1] ? text + 1 + (text[1] == '=') : NULL;
		snprintf(flag->name, sizeof flag->name, "%s", flag_name(flag->row));
	}
}

static int refuse_flag(const char *typed, const struct flag *flag, unsigned scopes,
		       struct error *error)
{
	int length = (int)strcspn(typed, "=");
	char name[sizeof flag->name];

	if (flag->row)
		return error_set(error, -ENOENT,
				 "%.*s is an option of `ringprof run`, not of this command", length,
				 typed);
	const char *word = typed + strspn(typed, "-");
	snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
	const char *guess = spelling_guess_flag(name, scopes);
	return error_set(error, -ENOENT, "unknown option %.*s; %s%s%s", length, typed,
			 guess ? "did you mean --" : "--help lists them", guess ? guess : "",
			 guess ? "?" : "");
}

int settings_take_flag(struct settings *settings, unsigned scopes, char **argv, struct error *error)
{
	struct error cause;
	struct flag flag = {0};
	int used = 1;

	if (strncmp(argv[0], "--", 2) == 0)
		read_long_flag(argv[0] + 2, &flag);
	else if (argv[0][0] == '-')
		read_short_flag(argv[0] + 1, &flag);
	if (!flag.row || !(flag.row->scope & scopes))
		return refuse_flag(argv[0], &flag, scopes, error);

	if (!flag.value && flag.row->argument) {
		if (!argv[1] || strcmp(argv[1], "--") == 0)
			return error_set(error, -EINVAL, "--%s needs a value: %s", flag.name,
					 flag.row->accepts);
		flag.value = argv[used++];
	}
	int result = flag.negated ? settings_set(settings, flag.row->name, "off", &cause)
				  : settings_set(settings, flag.name,
						 flag.value ? flag.value : "on", &cause);
	/* A URL without credentials stays readable in ps. */
	if (flag.value && flag.row->secret &&
	    (strcmp(flag.row->argument, "URL") != 0 || strchr(flag.value, '@')))
		memset(flag.value, '*', strlen(flag.value));
	return result < 0 ? error_set(error, result, "--%s", cause.text) : used;
}

static void print_wrapped(FILE *stream, int column, const char *text)
{
	while (*text) {
		int length = (int)strcspn(text, " ");

		if (column + 1 + length > HELP_WIDTH) {
			fputc('\n', stream);
			column = 0;
		}
		column +=
			fprintf(stream, "%*s%.*s", column < HELP_COLUMN ? HELP_COLUMN - column : 1,
				"", length, text);
		text += length + (text[length] == ' ');
	}
	fputc('\n', stream);
}

void settings_print_flags(FILE *stream, unsigned scopes)
{
	for (size_t i = 0; i < settings_table_rows; i++) {
		const struct setting *row = &settings_table[i];
		char help[256];

		if (!(row->scope & scopes))
			continue;
		if (row->heading)
			fprintf(stream, "\n%s:\n", row->heading);
		int column = row->letter ? fprintf(stream, "  -%c, ", row->letter)
					 : fprintf(stream, "  ");
		if (row->argument)
			column += fprintf(stream, "--%s %s", flag_name(row), row->argument);
		else
			column += fprintf(stream, "--[no-]%s", flag_name(row));
		if (row->preset)
			snprintf(help, sizeof help, "%s (default: %s)", row->help, row->preset);
		else
			snprintf(help, sizeof help, "%s", row->help);
		print_wrapped(stream, column, help);
	}
}
