#include "exporter/options/flags.h"

#include <assert.h>
#include <stdio.h>

static const struct command_option help_option = {.name = "help", .help = "Show the options"};

static struct flag *add_flag(struct flag_list *flags, const struct command_option *option,
			     const struct setting *setting, const char *prefix, const char *name)
{
	assert(flags->count < MAX_FLAGS);

	struct flag *flag = &flags->items[flags->count++];
	*flag = (struct flag){
		.argument = option->argument || !setting ? option->argument : setting->argument,
		.option = option,
		.setting = setting,
	};
	snprintf(flag->name, sizeof flag->name, "%s%s", prefix, name);
	return flag;
}

static void add_setting(struct flag_list *flags, const struct command_option *option,
			const struct setting *row)
{
	struct flag *flag =
		add_flag(flags, option, row, "", row->item_name ? row->item_name : row->name);

	flag->letter = row->letter;
	flag->is_listed = option->help || option->scopes;
	flag->heading = option->scopes ? row->heading : NULL;
	if (row->item_name)
		add_flag(flags, option, row, "", row->name);
	if (!row->argument)
		add_flag(flags, option, row, "no-", row->name)->turns_off = true;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the static tables nest */
static void add_table(struct flag_list *flags, const struct command_option *option)
{
	for (; option->name || option->setting || option->scopes || option->shared; option++) {
		if (option->name)
			add_flag(flags, option, NULL, "", option->name)->is_listed = option->help;
		else if (option->setting)
			add_setting(flags, option, settings_find(option->setting));
		else if (option->shared)
			add_table(flags, option->shared);
		for (size_t i = 0; i < settings_table_rows; i++)
			if (settings_table[i].scope & option->scopes)
				add_setting(flags, option, &settings_table[i]);
	}
}

void flags_of_command(const struct command *command, struct flag_list *flags)
{
	flags->count = 0;
	add_table(flags, command->options);

	struct flag *help = add_flag(flags, &help_option, NULL, "", help_option.name);
	help->letter = 'h';
	help->is_listed = true;
}

void flag_choices(const struct flag *flag, struct choice_list *choices)
{
	choices->count = 0;
	if (flag->setting)
		choices_of_setting(flag->setting, choices);
	else if (flag->option->list_choices)
		flag->option->list_choices(choices);
	choices_drop_aliases(choices);
}

struct help_text flag_fill_in(const struct flag *flag, const char *pattern)
{
	struct choice_list choices;

	flag_choices(flag, &choices);
	return choices_fill_in(pattern, &choices);
}
