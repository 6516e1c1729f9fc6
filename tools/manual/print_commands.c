/* Prints every command and its listed flags as JSON, for generate.py. */
#include "exporter/options/exporter_options.h"
#include "exporter/options/help.h"
#include "tools/command/subcommands.h"

static json_t *describe_setting(const struct setting *row)
{
	char variable[SETTING_VARIABLE_BYTES];

	if (!row)
		return json_null();
	setting_variable(row, variable);
	return json_pack("{ss ss? ss}", "variable", variable, "fallback", row->fallback, "accepts",
			 setting_accepts(row).text);
}

static json_t *describe_flag(const struct flag *flag)
{
	const char letter[] = {flag->letter, '\0'};
	json_t *words = json_array();
	struct choice_list choices;

	flag_choices(flag, &choices);
	for (size_t i = 0; i < choices.count; i++)
		json_array_append_new(words, json_string(choices.items[i].word));
	return json_pack("{ss ss ss ss ss ss? so so}", "name", flag->name, "letter", letter,
			 "argument", flag->argument ? flag->argument : "", "label",
			 help_label(flag).text, "description", help_description(flag).text,
			 "heading", flag->heading, "choices", words, "setting",
			 describe_setting(flag->setting));
}

static json_t *describe_command(const struct command *command)
{
	json_t *listed = json_array();
	struct flag_list flags;

	flags_of_command(command, &flags);
	for (size_t i = 0; i < flags.count; i++)
		if (flags.items[i].is_listed)
			json_array_append_new(listed, describe_flag(&flags.items[i]));
	return json_pack("{ss ss ss ss ss? ss? so}", "name", command->name, "summary",
			 command->summary, "usage", command->usage, "description",
			 command->description, "epilogue", command->epilogue, "completes",
			 command->completes, "flags", listed);
}

int main(void)
{
	json_auto_t *commands = json_array();

	for (size_t i = 0; subcommands[i]; i++)
		json_array_append_new(commands, describe_command(subcommands[i]));
	json_array_append_new(commands, describe_command(&exporter_command));
	print_json(commands);
	return print_finish();
}
