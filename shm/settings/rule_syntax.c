#include "shm/settings/rule_syntax.h"

#include "shm/ring/tag_bytes.h"
#include "shm/settings/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SERVICE_KEY "service_name"

/* A longer verb comes before the one that it starts with. */
static const struct verb {
	const char *words;
	enum rule_action action;
} verbs[] = {
	{"drop-tag", RULE_DROP_TAG},       {"drop-tags", RULE_DROP_TAG},
	{"drop-label", RULE_DROP_TAG},     {"rename-tag", RULE_RENAME_TAG},
	{"rename-label", RULE_RENAME_TAG}, {"cut-callees", RULE_CUT_CALLEES},
	{"cut-callers", RULE_CUT_CALLERS}, {"drop-frame", RULE_DROP},
	{"rename-frame", RULE_RENAME},     {"drop", RULE_DROP},
	{"rename", RULE_RENAME},           {"cut", RULE_CUT_CALLEES},
};

/* Returns what follows the verb, or NULL. A verb may have a blank for its dash: "drop tag". */
static char *take_verb(char *text, enum rule_action *action)
{
	for (const struct verb *verb = verbs; verb < verbs + sizeof verbs / sizeof *verbs; verb++) {
		const char *dash = strchr(verb->words, '-');
		size_t first = dash ? (size_t)(dash - verb->words) : 0;
		char spelled[RULE_MAX_BYTES + 1];
		const char *rest = text;
		size_t length = 0;

		if (dash && strcspn(text, " ") == first && text[first]) {
			length = (size_t)snprintf(spelled, sizeof spelled, "%.*s-", (int)first,
						  text);
			rest += first + strspn(text + first, " ");
		}
		size_t word = strcspn(rest, " :");
		snprintf(spelled + length, sizeof spelled - length, "%.*s", (int)word, rest);
		if (!text_is_word(spelled, verb->words) || (length && rest[word] != ' '))
			continue;
		*action = verb->action;
		return text_trim(text + (rest - text) + word + (rest[word] == ':'));
	}
	return NULL;
}

/* Splits "PATTERN -> NAME": ends `text` after the pattern, and returns the name, or NULL. */
static char *take_new_name(char *text)
{
	static const char *const arrows[] = {" -> ", " => ", " \xe2\x86\x92 ", " to "};
	char *blank = strchr(text, ' ');

	for (size_t i = 0; i < sizeof arrows / sizeof *arrows; i++) {
		char *arrow = strstr(text, arrows[i]);

		if (arrow) {
			*arrow = '\0';
			return arrow + strlen(arrows[i]);
		}
	}
	char *arrow = strstr(text, "->");
	if (arrow) {
		*arrow = '\0';
		return arrow + 2;
	}
	if (!blank || strchr(blank + strspn(blank, " "), ' '))
		return NULL;
	*blank = '\0';
	return blank + 1;
}

static char *take_subject(char *text, enum rule_subject *subject)
{
	static const char *const words[] = {
		[RULE_FUNCTION] = "function", [RULE_FILE] = "file", [RULE_MODULE] = "module"};
	size_t length = strcspn(text, ":");

	/* file::open is a C++ function, and not the prefix "file:". */
	if (!text[length] || text[length + 1] == ':')
		return text;
	for (enum rule_subject i = RULE_FUNCTION; i <= RULE_MODULE; i++) {
		if (text_matches(text, length, words[i])) {
			*subject = i;
			return text_unwrap(text + length + 1);
		}
	}
	return text;
}

/* A path may match from any of its slashes on, so that libc.so.6 needs no folder. */
static void translate_wildcards(const char *pattern, bool is_path, struct text_buffer *out)
{
	bool after_star = false;

	text_append(out, is_path && *pattern != '*' && *pattern != '/' ? "/" : "^");
	for (const char *c = pattern; *c; c++) {
		if (*c == '*') {
			text_append(out, after_star ? "" : "(.*)");
			after_star = true;
			continue;
		}
		after_star = false;
		c += c[0] == '\\' && c[1] == '*';
		text_append(out, strchr(".[\\()*+?{|^$", *c) ? "\\" : "");
		text_append_bytes(out, c, 1);
	}
	text_append(out, "$");
}

static void unwrap_expression(const char *pattern, size_t length, struct text_buffer *out)
{
	size_t end = 1;

	/* In /src\/ the last slash both belongs to the expression and closes it. */
	while (end < length - 1)
		end += pattern[end] == '\\' ? 2 : 1;
	text_append_bytes(out, pattern + 1, end - 1);
}

static int take_pattern(const char *pattern, struct stack_rule *rule, struct error *error)
{
	struct text_buffer expression = {0};
	size_t length = strlen(pattern);
	int result = 0;

	if (length > 2 && pattern[0] == '/' && pattern[length - 1] == '/')
		unwrap_expression(pattern, length, &expression);
	else if (pattern[0] == '/' && (rule->subject == RULE_FUNCTION || length <= 2))
		result = error_set(error, -EINVAL,
				   "a /regular expression/ needs both slashes, "
				   "and a path needs file: or module:");
	else
		translate_wildcards(pattern,
				    rule->subject == RULE_FILE || rule->subject == RULE_MODULE,
				    &expression);
	if (result == 0 && expression.failed)
		result = error_set(error, -ENOMEM, "out of memory");
	if (result == 0)
		result = rule_expression_translate(expression.bytes, &rule->pattern, error);
	free(expression.bytes);
	return result;
}

static int check_new_name(const struct stack_rule *rule, struct error *error)
{
	for (const char *c = rule->new_name; (c = strchr(c, '$')) && c[1]; c += 2)
		if (text_is_digit(c[1]) && (size_t)(c[1] - '0') > rule->pattern.group_count)
			return error_set(error, -EINVAL, "the pattern has no * or group for $%c",
					 c[1]);
	if (rule->subject == RULE_TAG_KEY && strlen(rule->new_name) > TAG_MAX_KEY_BYTES)
		return error_set(error, -EINVAL, "a tag's name has at most %d bytes",
				 TAG_MAX_KEY_BYTES);
	return 0;
}

static int parse_operands(char *text, struct stack_rule *rule, struct error *error)
{
	if (rule->action == RULE_RENAME || rule->action == RULE_RENAME_TAG) {
		char *name = take_new_name(text);

		if (!name || !*(name = text_unwrap(name)))
			return error_set(error, -EINVAL, "renaming needs PATTERN -> NAME");
		snprintf(rule->new_name, sizeof rule->new_name, "%s", name);
	} else if (strstr(text, " -> ")) {
		return error_set(error, -EINVAL, "only renaming takes -> NAME");
	}

	char *pattern = text_unwrap(text);
	if (rule->action == RULE_DROP_TAG || rule->action == RULE_RENAME_TAG)
		rule->subject = RULE_TAG_KEY;
	else
		pattern = take_subject(pattern, &rule->subject);
	if (!*pattern)
		return error_set(error, -EINVAL, "the pattern is missing");
	if (*pattern == '"' || strchr(",;\"", pattern[strlen(pattern) - 1]))
		return error_set(error, -EINVAL, "the pattern has a stray quote or separator");
	if (rule->subject == RULE_TAG_KEY && *pattern != '/' && strpbrk(pattern, ",="))
		return error_set(error, -EINVAL, "give one tag's name, without a value");
	if (rule->subject == RULE_TAG_KEY && strcmp(pattern, SERVICE_KEY) == 0)
		return error_set(error, -EINVAL, SERVICE_KEY " always stays; set it with --app");
	return take_pattern(pattern, rule, error);
}

int stack_rule_parse(const char *text, struct stack_rule *rule, struct error *error)
{
	char copy[RULE_MAX_BYTES + 1];

	*rule = (struct stack_rule){0};
	if (snprintf(copy, sizeof copy, "%s", text) > RULE_MAX_BYTES)
		return error_set(error, -EINVAL, "it is longer than %d bytes", RULE_MAX_BYTES);
	if (text_has_control(copy))
		return error_set(error, -EINVAL, "it holds a control character");

	char *operands = take_verb(copy, &rule->action);
	if (!operands)
		return error_set(error, -EINVAL, "\"%.*s\" is not an action",
				 (int)(strcspn(copy, " ") < 40 ? strcspn(copy, " ") : 40), copy);
	int result = parse_operands(operands, rule, error);
	if (result == 0 && (result = check_new_name(rule, error)) < 0)
		stack_rule_fini(rule);
	return result;
}

void stack_rule_fini(struct stack_rule *rule)
{
	free(rule->pattern.text);
}
