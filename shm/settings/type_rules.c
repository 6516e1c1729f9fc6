/* Parses stack rules from flags, variables and files into one list of checked lines. */
#include "shm/settings/rule_syntax.h"
#include "shm/settings/text.h"
#include "shm/settings/types.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define MAX_RULES 1000
/* The rules reach the exporter quoted, in one variable, which the kernel limits to 128 KiB. */
#define MAX_TOTAL_BYTES 60000

/* The characters that word processors and web pages put in place of blanks and quotes. */
static const struct {
	const char *fancy;
	char plain;
} lookalikes[] = {
	{"\t", ' '},
	{"\xc2\xa0", ' '},
	{"\xef\xbb\xbf", ' '},
	{"\xe2\x80\x9c", '"'},
	{"\xe2\x80\x9d", '"'},
	{"\xe2\x80\x98", '\''},
	{"\xe2\x80\x99", '\''},
	{"\xe2\x80\x8b", ' '},
};

/* Replaces those characters and strips a comment, in place. A # within a word, as in {lambda()#1},
 * starts no comment. */
static char *tidy(char *line)
{
	char *out = line;

	for (const char *in = line; *in;) {
		char plain = *in;
		size_t length = 1;

		for (size_t i = 0; i < sizeof lookalikes / sizeof *lookalikes; i++) {
			if (strncmp(in, lookalikes[i].fancy, strlen(lookalikes[i].fancy)) == 0) {
				plain = lookalikes[i].plain;
				length = strlen(lookalikes[i].fancy);
			}
		}
		if (plain == '#' && (out == line || out[-1] == ' '))
			break;
		*out++ = plain;
		in += length;
	}
	*out = '\0';
	return text_trim(line);
}

static int put_rule(struct setting_input *input, const char *text, struct error *error)
{
	struct setting_list *list = input->field;
	size_t total_bytes = strlen(text);
	struct stack_rule rule;
	int result = stack_rule_parse(text, &rule, error);

	if (result < 0)
		return result;
	stack_rule_fini(&rule);
	for (size_t i = 0; i < list->count; i++)
		total_bytes += strlen(list->items[i]);
	if (list->count == MAX_RULES || total_bytes > MAX_TOTAL_BYTES)
		return error_set(error, -EINVAL, "there are more than %d rules or %d bytes",
				 MAX_RULES, MAX_TOTAL_BYTES);
	if (!list->items && !(list->items = calloc(MAX_RULES, sizeof *list->items)))
		return -ENOMEM;
	if (!(list->items[list->count] = strdup(text)))
		return -ENOMEM;
	list->count++;
	return 0;
}

static int parse_lines(struct setting_input *input, char *text, bool numbered)
{
	for (unsigned number = 1; *text; number++) {
		struct error error;
		char *end = text + strcspn(text, "\r\n");
		char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');

		*end = '\0';
		const char *line = tidy(text);
		int result = *line ? put_rule(input, line, &error) : 0;
		if (result == -ENOMEM)
			return result;
		if (result < 0 && (numbered || number > 1 || *next))
			return setting_refuse(input, "line %u: %s", number, error.text);
		if (result < 0)
			return setting_refuse(input, "%s", error.text);
		text = next;
	}
	return 0;
}

/* Lines, or a JSON array of them. */
static int parse_rules(struct setting_input *input)
{
	char *cursor = input->text;

	if (*cursor != '[')
		return parse_lines(input, cursor, false);
	for (cursor++; strcmp(cursor += strspn(cursor, "," TEXT_BLANKS), "]") != 0;) {
		char *item = *cursor == '"' || *cursor == '\'' ? text_take_quoted(&cursor) : NULL;

		if (!item)
			return setting_refuse(input, "its quotes or brackets don't match");
		int result = parse_lines(input, item, false);
		if (result < 0)
			return result;
	}
	return 0;
}

static int parse_rules_file(struct setting_input *input)
{
	char *text = NULL;
	int result = setting_read_text_file(input, input->row->max, &text);

	/* An empty file is more likely a failed copy than a decision to filter nothing. */
	if (text && !text[strspn(text, TEXT_BLANKS)])
		result = setting_refuse(input, "it is empty; for no rules, write a # comment");
	else if (text)
		result = parse_lines(input, text, true);
	free(text);
	return result;
}

const struct setting_type setting_type_rules = {.parse = parse_rules,
						.format = setting_format_list,
						.release = setting_release_list,
						.merges = true};
const struct setting_type setting_type_rules_file = {.parse = parse_rules_file, .merges = true};
