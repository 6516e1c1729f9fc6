/* Parses lists and pairs: `a=b, c=d`, `a:b`, quoted items, and JSON. They are written back as JSON.
 */
#include "shm/ring/tag_bytes.h"
#include "shm/settings/output_format.h"
#include "shm/settings/text.h"
#include "shm/settings/types.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define MAX_ITEMS 64

typedef int pair_taker(struct setting_input *input, char *key, char *value);
typedef int item_taker(struct setting_input *input, const char *item);

/* The caller stripped the outer quotes. In "a","b" those belong to two items, so put them back. */
static char *list_text(struct setting_input *input)
{
	char *text = input->text;

	if (!input->quote || strchr("{[", *text) || !strchr(text, input->quote))
		return text;
	text[strlen(text)] = input->quote;
	return text - 1;
}

/* Takes off enclosing brackets, if it has them. */
static bool open_brackets(char **text, char opening, char closing)
{
	size_t length = strlen(*text);

	if (length < 2 || (*text)[0] != opening || (*text)[length - 1] != closing)
		return false;
	(*text)[length - 1] = '\0';
	++*text;
	return true;
}

/* Takes a quoted word, or `unquoted_length` bytes, and the separator after it. NULL when malformed.
 */
static char *take_word(char **cursor, size_t unquoted_length, const char *separators)
{
	char *end = *cursor + unquoted_length;
	char *word = *cursor + strspn(*cursor, TEXT_BLANKS);

	if (word < end && (*word == '"' || *word == '\'')) {
		end = word;
		word = text_take_quoted(&end);
		end += strspn(end, TEXT_BLANKS);
		if (!word || (*end && !strchr(separators, *end)))
			return NULL;
		*cursor = end + (*end != '\0');
		return word;
	}
	word = *cursor;
	*cursor = end + (*end != '\0');
	*end = '\0';
	return text_trim(word);
}

/* The length of an unquoted value. In a flag, a comma belongs to the value unless `key=` follows.
 */
static size_t value_length(const char *text, bool single)
{
	size_t length = strcspn(text, ",");

	while (single && text[length]) {
		size_t next = length + 1 + strcspn(text + length + 1, ",=");

		if (text[next] == '=')
			break;
		length = next;
	}
	return length;
}

/* Parses "key": value, or "key=value" in one pair of quotes. Leaves *value NULL when it is neither.
 */
static void take_quoted_pair(char **cursor, bool single, const char *separators, char **key,
			     char **value)
{
	*key = text_take_quoted(cursor);
	if (!*key)
		return;
	*cursor += strspn(*cursor, TEXT_BLANKS);
	if (**cursor == '=' || **cursor == ':') {
		++*cursor;
		*value = take_word(cursor, value_length(*cursor, single), ",");
		return;
	}
	char *separator = strpbrk(*key, separators);
	if (!separator || (**cursor && **cursor != ','))
		return;
	*separator = '\0';
	*key = text_trim(*key);
	*value = text_trim(separator + 1);
}

/* `preferred` holds the characters that end a key. If an item has none of them, ':' ends it. */
static int parse_pairs(struct setting_input *input, const char *preferred, pair_taker *take)
{
	char *cursor = list_text(input);
	bool single = !open_brackets(&cursor, '{', '}') && input->single;

	while (*(cursor += strspn(cursor, "," TEXT_BLANKS))) {
		bool quoted = *cursor == '"' || *cursor == '\'';
		size_t item_length = strcspn(cursor, ",");
		size_t key_length = strcspn(cursor, preferred);
		char *key = NULL;
		char *value = NULL;

		if (key_length >= item_length)
			key_length = strcspn(cursor, ":");
		if (quoted)
			take_quoted_pair(&cursor, single, preferred, &key, &value);
		else if (key_length >= item_length)
			return setting_refuse(input, "an item has a name but no value");
		else if ((key = take_word(&cursor, key_length, "=:")))
			value = take_word(&cursor, value_length(cursor, single), ",");
		if (!key || !value)
			return setting_refuse(input, "its quotes don't match");
		int result = take(input, key, value);
		if (result < 0)
			return result;
	}
	return 0;
}

static int put_pair(struct setting_input *input, const char *key, const char *value, bool any_case)
{
	struct setting_pairs *pairs = input->field;
	size_t at = 0;

	while (at < pairs->count && !(any_case ? text_is_word(pairs->items[at].key, key)
					       : strcmp(pairs->items[at].key, key) == 0))
		at++;
	if (at < pairs->count && input->keep_given)
		return 0;
	if (at == MAX_ITEMS)
		return setting_refuse(input, "there are more than %d", MAX_ITEMS);
	if (!pairs->items && !(pairs->items = calloc(MAX_ITEMS, sizeof *pairs->items)))
		return -ENOMEM;

	struct setting_pair pair = {strdup(key), strdup(value)};
	if (!pair.key || !pair.value) {
		free(pair.key);
		free(pair.value);
		return -ENOMEM;
	}
	free(pairs->items[at].key);
	free(pairs->items[at].value);
	pairs->items[at] = pair;
	pairs->count += at == pairs->count;
	return 0;
}

static int put_tag(struct setting_input *input, char *key, char *value)
{
	if (!*key)
		return setting_refuse(input, "a tag has no name");
	text_cut(key, TAG_MAX_KEY_BYTES);
	text_cut(value, TAG_MAX_VALUE_BYTES);
	return put_pair(input, key, value, false);
}

static int parse_tags(struct setting_input *input)
{
	return parse_pairs(input, "=", put_tag);
}

static int put_header(struct setting_input *input, char *name, char *value)
{
	if (!*name)
		return setting_refuse(input, "a header has no name");
	for (const char *c = name; *c; c++)
		if (!text_is_letter(*c) && !text_is_digit(*c) && !strchr("!#$%&'*+-.^_`|~", *c))
			return setting_refuse(input, "a name holds a character that HTTP forbids");
	if (text_has_control(value))
		return setting_refuse(input, "a value holds a line break or a control character");
	return put_pair(input, name, value, true);
}

static int parse_headers(struct setting_input *input)
{
	char *separator = strpbrk(input->text, ":=");

	if (!input->single || *input->text == '{' || !separator)
		return parse_pairs(input, ":=", put_header);
	*separator = '\0';
	return put_header(input, text_trim(input->text), text_trim(separator + 1));
}

static void format_pairs(const struct setting *row, const void *field, struct text_buffer *out)
{
	const struct setting_pairs *pairs = field;

	(void)row;
	for (size_t i = 0; i < pairs->count; i++) {
		text_append(out, i == 0 ? "{" : ",");
		text_append_quoted(out, pairs->items[i].key);
		text_append(out, ":");
		text_append_quoted(out, pairs->items[i].value);
	}
	text_append(out, pairs->count ? "}" : "");
}

static void release_pairs(void *field)
{
	struct setting_pairs *pairs = field;

	for (size_t i = 0; i < pairs->count; i++) {
		free(pairs->items[i].key);
		free(pairs->items[i].value);
	}
	free(pairs->items);
}

static int parse_items(struct setting_input *input, const char *separators, item_taker *take)
{
	char *cursor = list_text(input);

	open_brackets(&cursor, '[', ']');
	while (*cursor) {
		const char *item = take_word(&cursor, strcspn(cursor, separators), separators);

		if (!item)
			return setting_refuse(input, "its quotes don't match");
		int result = *item ? take(input, item) : 0;
		if (result < 0)
			return result;
	}
	return 0;
}

static bool list_has(const struct setting_list *list, const char *item)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(list->items[i], item) == 0)
			return true;
	return false;
}

static int put_path(struct setting_input *input, const char *item)
{
	struct setting_list *list = input->field;
	char *path = NULL;

	if (list->count == MAX_ITEMS)
		return setting_refuse(input, "there are more than %d", MAX_ITEMS);
	int result = setting_absolute_path(input, item, &path);
	if (!path || list_has(list, path)) {
		free(path);
		return result;
	}
	if (!list->items && !(list->items = calloc(MAX_ITEMS, sizeof *list->items))) {
		free(path);
		return -ENOMEM;
	}
	list->items[list->count++] = path;
	return 0;
}

static int put_output(struct setting_input *input, const char *item)
{
	return output_format_of(item) == OUTPUT_UNKNOWN ? -EINVAL : put_path(input, item);
}

static int parse_outputs(struct setting_input *input)
{
	return input->single ? put_output(input, input->text) : parse_items(input, ",", put_output);
}

static int parse_folders(struct setting_input *input)
{
	return parse_items(input, ":,", put_path);
}

void setting_format_list(const struct setting *row, const void *field, struct text_buffer *out)
{
	const struct setting_list *list = field;

	(void)row;
	for (size_t i = 0; i < list->count; i++) {
		text_append(out, i == 0 ? "[" : ",");
		text_append_quoted(out, list->items[i]);
	}
	text_append(out, list->count ? "]" : "");
}

void setting_release_list(void *field)
{
	struct setting_list *list = field;

	for (size_t i = 0; i < list->count; i++)
		free(list->items[i]);
	free(list->items);
}

const struct setting_type setting_type_tags = {
	.parse = parse_tags, .format = format_pairs, .release = release_pairs, .merges = true};
const struct setting_type setting_type_headers = {
	.parse = parse_headers, .format = format_pairs, .release = release_pairs, .merges = true};
const struct setting_type setting_type_outputs = {
	.parse = parse_outputs, .format = setting_format_list, .release = setting_release_list};
const struct setting_type setting_type_folders = {
	.parse = parse_folders, .format = setting_format_list, .release = setting_release_list};
