#include "shm/settings/rule_expression.h"

#include "shm/settings/text.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_REPEATS 256 /* nested counts multiply */
/* A compiled pattern has at most 64 KiB, and no byte that we write compiles to more than 4. */
#define MAX_TRANSLATED_BYTES 16000
#define MAX_NESTING 240 /* in the translation; PCRE2 allows 250 */
#define UNBOUNDED UINT_MAX
#define CALLOUT "(?C)"

enum atom_kind {
	ATOM_NONE, /* nothing that can be repeated */
	ATOM_BYTE,
	ATOM_COMPOUND,
};

/* A part of the translation, which runs from `start` to the end of what is written so far. */
struct atom {
	enum atom_kind kind;
	size_t start;
	unsigned repeats; /* the largest product of nested counts within it */
};

struct translator {
	const char *at;
	struct text_buffer out;
	struct atom last;
	struct atom *open_groups; /* the whole expression first */
	size_t depth;
	size_t group_count;
	struct error *error;
};

static int refuse(struct translator *translator, const char *reason)
{
	return error_set(translator->error, -EINVAL, "wrong regular expression: %s", reason);
}

static void put(struct translator *translator, const char *text)
{
	text_append(&translator->out, text);
}

static void put_in_hex(struct translator *translator, unsigned char byte)
{
	char text[8];

	snprintf(text, sizeof text, "\\x%02x", byte);
	put(translator, text);
}

static void put_literal(struct translator *translator, char byte)
{
	if (text_is_letter(byte) || text_is_digit(byte))
		text_append_bytes(&translator->out, &byte, 1);
	else
		put_in_hex(translator, (unsigned char)byte);
}

static int take_class(struct translator *translator)
{
	static const char *const classes[] = {
		"[:alnum:]", "[:alpha:]", "[:blank:]", "[:cntrl:]", "[:digit:]", "[:graph:]",
		"[:lower:]", "[:print:]", "[:punct:]", "[:space:]", "[:upper:]", "[:xdigit:]",
	};

	for (size_t i = 0; i < sizeof classes / sizeof *classes; i++) {
		if (text_starts_with(translator->at, classes[i])) {
			put(translator, classes[i]);
			translator->at += strlen(classes[i]);
			return 0;
		}
	}
	return refuse(translator, "it has an unknown [:class:]");
}

/* One byte between brackets, which may be written [.x.] or [=x=]. Returns it, or -errno. */
static int take_listed_byte(struct translator *translator)
{
	const char *at = translator->at;

	if (!*at)
		return refuse(translator, "a [ is not closed");
	if (at[0] == '[' && (at[1] == '.' || at[1] == '=')) {
		if (!at[2] || at[3] != at[1] || at[4] != ']')
			return refuse(translator, "[. .] and [= =] take one character");
		translator->at += strlen("[.x.]");
		return (unsigned char)at[2];
	}
	/* A backslash stands for itself here. Take two at once, so that \\d is not read as \d. */
	translator->at += text_starts_with(at, "\\\\") ? 2 : 1;
	return (unsigned char)*at;
}

static bool is_range_dash(const char *at)
{
	return at[0] == '-' && at[1] != ']';
}

static int take_range(struct translator *translator)
{
	int low = take_listed_byte(translator);

	if (low < 0)
		return low;
	put_in_hex(translator, (unsigned char)low);
	if (!is_range_dash(translator->at))
		return 0;
	if (text_starts_with(++translator->at, "[:"))
		return refuse(translator, "a range ends in a [:class:]");

	int high = take_listed_byte(translator);
	if (high < low)
		return high < 0 ? high : refuse(translator, "a range runs backwards");
	put(translator, "-");
	put_in_hex(translator, (unsigned char)high);
	return 0;
}

static int take_brackets(struct translator *translator)
{
	int result = 0;

	put(translator, *translator->at == '^' ? "[^" : "[");
	translator->at += *translator->at == '^';
	for (bool is_first = true; result == 0 && (is_first || *translator->at != ']');
	     is_first = false) {
		if (text_starts_with(translator->at, "[:")) {
			result = take_class(translator);
		} else if (text_starts_with(translator->at, "\\d")) {
			put(translator, "[:digit:]");
			translator->at += 2;
		} else if (!is_first && is_range_dash(translator->at)) {
			result = refuse(translator, "a - between [ and ] must come first or last");
		} else {
			result = take_range(translator);
		}
	}
	put(translator, "]");
	translator->at += result == 0;
	return result;
}

static int take_escape(struct translator *translator)
{
	static const char anchor_letters[] = "bB<>`'";
	static const char *const anchors[] = {"\\b",        "\\B", "\\b(?=\\w)",
					      "\\b(?!\\w)", "\\A", "\\z"};
	char letter = *translator->at;

	if (!letter)
		return refuse(translator, "it ends in a backslash");
	if (text_is_digit(letter))
		return error_set(translator->error, -EINVAL, "back-references are not supported");

	const char *anchor = strchr(anchor_letters, letter);
	if (anchor) {
		put(translator, anchors[anchor - anchor_letters]);
		translator->last.kind = ATOM_NONE;
	} else if (strchr("dwWsS", letter)) {
		text_append_bytes(&translator->out, translator->at - 1, 2);
	} else {
		put_literal(translator, letter);
	}
	translator->at++;
	return 0;
}

static void open_group(struct translator *translator)
{
	char opening[32] = "(?:";

	translator->open_groups[++translator->depth] =
		(struct atom){ATOM_COMPOUND, translator->out.size, 1};
	if (++translator->group_count <= RULE_MAX_GROUPS)
		snprintf(opening, sizeof opening, "(?<g%zu>", translator->group_count);
	put(translator, opening);
}

static int take_atom(struct translator *translator)
{
	char byte = *translator->at++;

	translator->last = (struct atom){strchr("(|^$", byte) ? ATOM_NONE : ATOM_BYTE,
					 translator->out.size, 1};
	if (byte == '[')
		return take_brackets(translator);
	if (byte == '\\')
		return take_escape(translator);
	if (byte == '(') {
		open_group(translator);
	} else if (byte == ')' && translator->depth > 0) {
		put(translator, ")" CALLOUT);
		translator->last = translator->open_groups[translator->depth--];
	} else if (strchr(".|^$", byte)) {
		text_append_bytes(&translator->out, &byte, 1);
	} else {
		put_literal(translator, byte);
	}
	return 0;
}

struct bounds {
	unsigned least;
	unsigned most;
};

/* In POSIX a++ is (a+)+ and a+? is (a+)?, so any run of these signs equals a single *, + or ?. */
static struct bounds take_signs(struct translator *translator)
{
	struct bounds bounds = {1, 1};

	for (; *translator->at && strchr("*+?", *translator->at); translator->at++) {
		if (*translator->at != '+')
			bounds.least = 0;
		if (*translator->at != '?')
			bounds.most = UNBOUNDED;
	}
	return bounds;
}

static unsigned take_count(struct translator *translator, unsigned if_absent)
{
	unsigned count = 0;

	if (!text_is_digit(*translator->at))
		return if_absent;
	for (; text_is_digit(*translator->at); translator->at++)
		if (count <= MAX_REPEATS)
			count = 10 * count + (unsigned)(*translator->at - '0');
	return count;
}

static int take_braces(struct translator *translator, struct bounds *bounds)
{
	const char *first = ++translator->at;

	bounds->least = bounds->most = take_count(translator, 0);
	if (*translator->at == ',') {
		translator->at++;
		bounds->most = take_count(translator, UNBOUNDED);
	}
	if (translator->at == first || *translator->at != '}' || bounds->least > bounds->most)
		return refuse(translator, "a count reads {2}, {2,} or {2,5}; \\{ is a brace");
	translator->at++;

	unsigned count = bounds->most == UNBOUNDED ? bounds->least : bounds->most;
	translator->last.repeats *= count ? count : 1;
	if (translator->last.repeats > MAX_REPEATS)
		return error_set(translator->error, -EINVAL, "it repeats more than %d times",
				 MAX_REPEATS);
	return 0;
}

static void repeat_byte(struct translator *translator, struct bounds bounds)
{
	char text[48];

	if (bounds.most == UNBOUNDED)
		snprintf(text, sizeof text, "{%u,}" CALLOUT, bounds.least);
	else
		snprintf(text, sizeof text, "{%u,%u}" CALLOUT, bounds.least, bounds.most);
	put(translator, text);
}

static void repeat_compound(struct translator *translator, struct bounds bounds)
{
	struct text_buffer *out = &translator->out;
	bool loops = bounds.most == UNBOUNDED;
	unsigned copies = loops ? bounds.least + (bounds.least == 0) : bounds.most;
	char *text = strdup(out->bytes + translator->last.start);

	out->failed |= !text;
	out->size = translator->last.start;
	out->bytes[out->size] = '\0';
	for (unsigned copy = 1; text && copy <= copies && out->size <= MAX_TRANSLATED_BYTES;
	     copy++) {
		bool is_optional = copy > bounds.least;
		bool is_loop = loops && copy == copies;

		put(translator, is_optional || is_loop ? "(?:" : "");
		put(translator, text);
		if (is_loop)
			put(translator, is_optional ? ")*" CALLOUT : ")+" CALLOUT);
		else if (is_optional)
			put(translator, ")?" CALLOUT);
	}
	free(text);
}

static int take_repetition(struct translator *translator)
{
	struct bounds bounds;
	int result = 0;

	if (translator->last.kind == ATOM_NONE)
		return error_set(translator->error, -EINVAL,
				 "wrong regular expression: %c has nothing to repeat",
				 *translator->at);
	if (*translator->at == '{')
		result = take_braces(translator, &bounds);
	else
		bounds = take_signs(translator);
	if (result < 0)
		return result;
	if (translator->last.kind == ATOM_BYTE)
		repeat_byte(translator, bounds);
	else
		repeat_compound(translator, bounds);
	translator->last.kind = ATOM_COMPOUND;
	return 0;
}

static bool nests_too_deeply(const char *translated)
{
	int depth = 0;

	for (const char *c = translated; *c && depth <= MAX_NESTING; c++)
		depth += (*c == '(') - (*c == ')');
	return depth > MAX_NESTING;
}

static int translate(struct translator *translator)
{
	char ending[16];

	put(translator, "(?:");
	while (*translator->at && !translator->out.failed) {
		int result = strchr("*+?{", *translator->at) ? take_repetition(translator)
							     : take_atom(translator);
		struct atom *group = &translator->open_groups[translator->depth];

		if (result < 0)
			return result;
		if (translator->out.size > MAX_TRANSLATED_BYTES)
			return error_set(translator->error, -EINVAL,
					 "it is too large once its counts are written out");
		if (group->repeats < translator->last.repeats)
			group->repeats = translator->last.repeats;
	}
	snprintf(ending, sizeof ending, ")(?C%d)", RULE_END_CALLOUT);
	put(translator, ending);
	if (translator->out.failed)
		return error_set(translator->error, -ENOMEM, "out of memory");
	if (nests_too_deeply(translator->out.bytes))
		return error_set(translator->error, -EINVAL, "its groups nest too deeply");
	return translator->depth ? refuse(translator, "a ( is not closed") : 0;
}

int rule_expression_translate(const char *posix, struct rule_expression *out, struct error *error)
{
	struct translator translator = {
		.at = posix,
		.open_groups = calloc(strlen(posix) + 1, sizeof(struct atom)),
		.error = error,
	};
	int result = translator.open_groups ? translate(&translator)
					    : error_set(error, -ENOMEM, "out of memory");

	free(translator.open_groups);
	if (result < 0)
		free(translator.out.bytes);
	else
		*out = (struct rule_expression){translator.out.bytes, translator.group_count};
	return result;
}
