#include "exporter/options/help.h"

#include <stdio.h>
#include <string.h>

#define HELP_COLUMN 29
#define HELP_WIDTH 80

struct help_text help_label(const struct flag *flag)
{
	char short_form[] = {'-', flag->letter, ',', ' ', '\0'};
	struct help_text label;

	snprintf(label.text, sizeof label.text, "%s--%s%s%s%s", flag->letter ? short_form : "",
		 flag->setting && !flag->argument ? "[no-]" : "", flag->name,
		 flag->argument ? " " : "", flag->argument ? flag->argument : "");
	return label;
}

struct help_text help_description(const struct flag *flag)
{
	if (flag->option->help)
		return flag_fill_in(flag, flag->option->help);

	struct help_text help = flag_fill_in(flag, flag->setting->help);
	size_t used = strlen(help.text);
	if (flag->setting->preset)
		snprintf(help.text + used, sizeof help.text - used, " (default: %s)",
			 flag->setting->preset);
	return help;
}

static void print_wrapped(int column, const char *text)
{
	while (*text) {
		int length = (int)strcspn(text, " ");

		if (column + 1 + length > HELP_WIDTH) {
			putchar('\n');
			column = 0;
		}
		column += printf("%*s%.*s", column < HELP_COLUMN ? HELP_COLUMN - column : 1, "",
				 length, text);
		text += length + (text[length] == ' ');
	}
	putchar('\n');
}

void help_print(const char *prefix, const struct command *command)
{
	struct flag_list flags;

	flags_of_command(command, &flags);
	printf("Usage: %s%s %s\n%s\nOptions:\n", prefix, command->name, command->usage,
	       command->description);
	for (const struct flag *flag = flags.items; flag < flags.items + flags.count; flag++) {
		if (flag->heading)
			printf("\n%s:\n", flag->heading);
		if (flag->is_listed)
			print_wrapped(printf("  %s", help_label(flag).text),
				      help_description(flag).text);
	}
	if (command->epilogue)
		printf("\n%s", command->epilogue);
}
