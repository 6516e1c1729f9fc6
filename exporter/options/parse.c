#include "exporter/options/parse.h"

#include "exporter/base/log.h"
#include "exporter/options/spelling.h"
#include "shm/settings/text.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>

/* getopt_long returns this plus the flag's index for a long flag, and the letter for a short one.
 */
#define FIRST_LONG_CODE 256

struct parser {
	const struct command *command;
	struct command_line *line;
	struct error *error;
	struct flag_list flags;
	struct option long_options[MAX_FLAGS + 1];
	char letters[3 * MAX_FLAGS + sizeof "+:"];
};

/* Every flag that needs no value is declared with an optional one. That is how --quiet=off and
 * -qoff work, and it makes getopt_long use up whole arguments. */
static void build_getopt_tables(struct parser *parser)
{
	/* '+' stops at each operand, whatever POSIXLY_CORRECT says. ':' reports a missing value. */
	char *letters = stpcpy(parser->letters, "+:");

	for (size_t i = 0; i < parser->flags.count; i++) {
		const struct flag *flag = &parser->flags.items[i];

		parser->long_options[i] = (struct option){
			.name = flag->name,
			.has_arg = flag->argument ? required_argument : optional_argument,
			.val = FIRST_LONG_CODE + (int)i,
		};
		if (flag->letter) {
			*letters++ = flag->letter;
			letters = stpcpy(letters, flag->argument ? ":" : "::");
		}
	}
}

/* Calls getopt_long on argv[at], with a long flag's name in lower case and with dashes. */
static int next_code(const struct parser *parser, int argc, char **argv, int at)
{
	char *typed = argv[at];
	char folded[2 * FLAG_NAME_BYTES];

	if (*typed == '-' && text_matches(typed, 2, "--") && typed[2]) {
		snprintf(folded, sizeof folded, "%s", typed);
		for (char *c = folded; *c; c++)
			*c = (char)(*c == '_' ? '-' : tolower((unsigned char)*c));
		argv[at] = folded;
	}
	int code = getopt_long(argc, argv, parser->letters, parser->long_options, NULL);
	argv[at] = typed;
	return code;
}

/* NULL for an unknown flag. getopt_long accepts abbreviations, but we don't, because a later
 * release's new flag could make one ambiguous. */
static const struct flag *flag_of_code(const struct parser *parser, int code, const char *typed)
{
	if (code >= FIRST_LONG_CODE) {
		const struct flag *flag = &parser->flags.items[code - FIRST_LONG_CODE];

		return text_matches(typed + 2, strcspn(typed + 2, "="), flag->name) ? flag : NULL;
	}
	for (size_t i = 0; i < parser->flags.count; i++)
		if (parser->flags.items[i].letter == code)
			return &parser->flags.items[i];
	return NULL;
}

/* The value within the flag's own argument, or NULL. `optarg` may point into the folded copy. */
static char *attached_value(int code, char *typed)
{
	if (code < FIRST_LONG_CODE)
		return typed[2] ? typed + 2 + (typed[2] == '=') : NULL;

	char *sign = strchr(typed, '=');
	return sign ? sign + 1 : NULL;
}

static bool is_flag_of_a_setting(const char *typed, const char *name)
{
	if (strspn(typed, "-") != 2) {
		for (size_t i = 0; i < settings_table_rows; i++)
			if (settings_table[i].letter == typed[1])
				return true;
		return false;
	}

	const struct setting *negated =
		text_starts_with(name, "no-") ? settings_find(name + strlen("no-")) : NULL;
	return settings_find(name) || (negated && !negated->argument);
}

static int refuse_flag(const struct parser *parser, const char *typed)
{
	const struct flag_list *flags = &parser->flags;
	const char *word = typed + strspn(typed, "-");
	int length = (int)strcspn(typed, "="); /* the value may be a secret */
	char name[FLAG_NAME_BYTES];
	bool takes_settings = false;

	snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
	for (const struct flag_advice *advice = parser->command->advice; advice && advice->flag;
	     advice++)
		if (text_matches(typed, (size_t)length, advice->flag))
			return error_set(parser->error, -ENOENT, "%s", advice->message);
	for (size_t i = 0; i < flags->count; i++)
		takes_settings |= flags->items[i].setting != NULL;
	if (takes_settings && is_flag_of_a_setting(typed, name))
		return error_set(parser->error, -ENOENT,
				 "%.*s is an option of `ringprof run`, not of this command", length,
				 typed);
	for (const struct flag *flag = flags->items; flag < flags->items + flags->count; flag++)
		if (flag->setting && spelling_suggests_setting(name, flag->setting))
			return error_set(parser->error, -ENOENT,
					 "unknown option %.*s; did you mean --%s?", length, typed,
					 flag->name);
	return error_set(parser->error, -ENOENT, "unknown option %.*s; --help lists them", length,
			 typed);
}

static int apply_setting(const struct parser *parser, const struct flag *flag, char *value)
{
	const struct setting *row = flag->setting;
	struct settings *settings = parser->line->settings;
	struct error cause;

	if (row->argument && !value)
		return error_set(parser->error, -EINVAL, "--%s needs a value: %s", flag->name,
				 setting_accepts(row).text);

	int result = flag->turns_off
			     ? settings_set(settings, row->name, "off", &cause)
			     : settings_set(settings, flag->name, value ? value : "on", &cause);
	/* A URL without credentials stays readable in ps. */
	if (value && row->argument && row->secret &&
	    (strcmp(row->argument, "URL") != 0 || strchr(value, '@')))
		memset(value, '*', strlen(value));
	return result < 0 ? error_set(parser->error, result, "--%s", cause.text) : 0;
}

static int apply_own_option(const struct parser *parser, const struct flag *flag, char *value)
{
	const struct command_option *option = flag->option;
	void *field = (char *)parser->line->values + option->field_off;

	if (!flag->argument)
		*(bool *)field = true;
	else if (!value || !*value)
		return error_set(
			parser->error, -EINVAL, "--%s needs %s", flag->name,
			flag_fill_in(flag, option->needs ? option->needs : "a value").text);
	else if (option->parse)
		return option->parse(field, flag->name, value, parser->error);
	else
		*(const char **)field = value;
	return 0;
}

/* `next` is the argument after `typed`, if getopt_long took it as the value. */
static int apply_flag(const struct parser *parser, int code, char *typed, char *next)
{
	const struct flag *flag = flag_of_code(parser, code, typed);

	if (!flag)
		return refuse_flag(parser, typed);

	char *value = next ? next : attached_value(code, typed);
	if (flag == &parser->flags.items[parser->flags.count - 1])
		return value ? refuse_flag(parser, typed) : OPTIONS_HELP;
	if (value && !flag->argument && (!flag->setting || flag->turns_off))
		return error_set(parser->error, -EINVAL, "--%s takes no value", flag->name);
	if (flag->option->has_no_effect)
		log_message(LOG_WARNING, "--%s has no effect on this command", flag->name);
	if (!flag->setting)
		return apply_own_option(parser, flag, value);
	/* In `run --app -- PROGRAM` the value was forgotten. */
	return apply_setting(parser, flag, next && strcmp(next, "--") == 0 ? NULL : value);
}

/* Takes the operand at optind, or with `takes_rest` all that are left. */
static int take_operands(const struct parser *parser, char **argv, bool takes_rest)
{
	struct command_line *line = parser->line;

	for (bool takes_next = true; takes_next && argv[optind]; takes_next = takes_rest) {
		if (line->operand_count == parser->command->max_operands)
			return error_set(parser->error, -EINVAL, "unexpected \"%s\"; see --help",
					 argv[optind]);
		line->operands[line->operand_count++] = argv[optind++];
	}
	return 0;
}

int options_parse(const struct command *command, char **argv, struct command_line *line,
		  struct error *error)
{
	struct parser parser = {.command = command, .line = line, .error = error};
	int result = 0;
	int argc = 0;

	while (argv[argc])
		argc++;
	flags_of_command(command, &parser.flags);
	build_getopt_tables(&parser);
	line->operands = argv + (argc > 0);
	line->operand_count = 0;
	optind = 0; /* restarts getopt_long, at argv[1] */
	for (int at = 1; result == 0 && at < argc; at = optind) {
		int code = next_code(&parser, argc, argv, at);

		/* At an operand getopt_long stays where it is, and at `--` it steps over it. */
		if (code == -1)
			result = take_operands(&parser, argv,
					       optind > at || command->operand_ends_options);
		else if (code == ':')
			result = apply_flag(&parser, optopt, argv[at], NULL);
		else
			result = apply_flag(&parser, code, argv[at],
					    optind > at + 1 ? argv[at + 1] : NULL);
	}
	line->operands[line->operand_count] = NULL;
	return result;
}
