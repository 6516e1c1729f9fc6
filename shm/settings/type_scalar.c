/* Parses switches, choices, and numbers with units. */
#include "shm/base/clock.h"
#include "shm/settings/choices.h"
#include "shm/settings/text.h"
#include "shm/settings/types.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct unit {
	const char *words; /* separated by blanks */
	uint64_t factor;
};

/* The first unit of each list is the default, for a number without a unit. */
static const struct unit count_units[] = {{"frames", 1}, {0}};
static const struct unit rate_units[] = {{"hz", 1}, {"khz k", 1000}, {0}};
static const struct unit duration_units[] = {
	{"s sec secs second seconds", NS_PER_SECOND},
	{"ns", 1},
	{"us \xc2\xb5s", 1000},
	{"ms msec", NS_PER_MS},
	{"m min mins minute minutes", 60 * NS_PER_SECOND},
	{"h hr hour hours", 3600 * NS_PER_SECOND},
	{0},
};
static const struct unit size_units[] = {
	{"b bytes", 1},
	{"k kb ki kib", 1 << 10},
	{"m mb mi mib", 1 << 20},
	{"g gb gi gib", 1 << 30},
	{0},
};

static bool is_among(const char *text, size_t size, const char *words)
{
	while (*words) {
		char word[16] = "";
		size_t length = strcspn(words, " ");

		memcpy(word, words, length);
		if (text_matches(text, size, word))
			return true;
		words += length + (words[length] == ' ');
	}
	return false;
}

int setting_read_bool(const char *text, size_t size)
{
	if (is_among(text, size, "1 true t on yes y enable enabled"))
		return 1;
	return is_among(text, size, "0 false f off no n disable disabled") ? 0 : -EINVAL;
}

static int parse_bool(struct setting_input *input)
{
	int value = setting_read_bool(input->text, strlen(input->text));

	if (value < 0)
		return value;
	*(bool *)input->field = value;
	return 0;
}

static void format_bool(const struct setting *row, const void *field, struct text_buffer *out)
{
	(void)row;
	text_append(out, *(const bool *)field ? "1" : "0");
}

static bool find_choice(const struct setting *row, const char *word, uint32_t *value)
{
	struct choice_list choices;

	choices_of_setting(row, &choices);
	for (size_t i = 0; i < choices.count; i++) {
		if (text_is_word(word, choices.items[i].word)) {
			*value = choices.items[i].value;
			return true;
		}
	}
	return false;
}

/* Where "on" or "off" is a choice, so are its synonyms, such as "true" and "0". */
static int parse_choice(struct setting_input *input)
{
	int as_switch = setting_read_bool(input->text, strlen(input->text));

	if (find_choice(input->row, input->text, input->field) ||
	    (as_switch >= 0 && find_choice(input->row, as_switch ? "on" : "off", input->field)))
		return 0;
	return -EINVAL;
}

static void format_choice(const struct setting *row, const void *field, struct text_buffer *out)
{
	struct choice_list choices;

	choices_of_setting(row, &choices);
	choices_drop_aliases(&choices);
	for (size_t i = 0; i < choices.count; i++)
		if (choices.items[i].value == *(const uint32_t *)field)
			text_append(out, choices.items[i].word);
}

static int parse_bits(struct setting_input *input)
{
	uint32_t bits = 0;
	char *rest = NULL;

	for (char *word = strtok_r(input->text, "," TEXT_BLANKS, &rest); word;
	     word = strtok_r(NULL, "," TEXT_BLANKS, &rest)) {
		uint32_t bit;

		if (!find_choice(input->row, word, &bit))
			return -EINVAL;
		bits |= bit;
	}
	if (bits < input->row->min)
		return -EINVAL;
	*(uint32_t *)input->field = bits;
	return 0;
}

static void format_bits(const struct setting *row, const void *field, struct text_buffer *out)
{
	uint32_t bits = *(const uint32_t *)field;
	struct choice_list choices;

	if (!bits)
		format_choice(row, field, out);
	choices_of_setting(row, &choices);
	for (size_t i = 0; i < choices.count; i++) {
		if (!(bits & choices.items[i].value))
			continue;
		bits &= ~choices.items[i].value;
		text_append(out, choices.items[i].word);
		text_append(out, bits ? "," : "");
	}
}

/* A decimal number as digits / scale. */
struct decimal {
	uint64_t digits;
	uint64_t scale;
};

static bool take_decimal(const char **cursor, struct decimal *number)
{
	bool in_fraction = false;
	int count = 0;

	*number = (struct decimal){.scale = 1};
	for (; text_is_digit(**cursor) || (**cursor == '.' && !in_fraction); ++*cursor) {
		if (**cursor == '.') {
			in_fraction = true;
			continue;
		}
		if (++count > 18)
			return false;
		number->digits = number->digits * 10 + (**cursor - '0');
		number->scale *= in_fraction ? 10 : 1;
	}
	return count > 0;
}

static const struct unit *take_unit(const char **cursor, const struct unit *units)
{
	const char *word = *cursor + strspn(*cursor, TEXT_BLANKS);
	size_t size = strcspn(word, "0123456789." TEXT_BLANKS);

	*cursor = word + size + strspn(word + size, TEXT_BLANKS);
	for (; units->words; units++)
		if (is_among(word, size, units->words))
			return units;
	return NULL;
}

/* Reads a number without a unit, or terms in ever smaller units, as in 1m30s. */
static int read_quantity(const struct setting_input *input, const struct unit *units, uint64_t *out)
{
	const char *cursor = input->text + (*input->text == '+');
	uint64_t previous_factor = UINT64_MAX;
	unsigned __int128 total = 0;

	do {
		struct decimal number;

		if (!take_decimal(&cursor, &number))
			return -EINVAL;
		bool has_no_unit = !*cursor && previous_factor == UINT64_MAX;
		const struct unit *unit = has_no_unit ? units : take_unit(&cursor, units);
		if (!unit || unit->factor >= previous_factor)
			return -EINVAL;
		/* "1.000" frames may well mean a thousand: don't guess. */
		if (unit->factor == 1 && (number.digits % number.scale || number.scale == 1000))
			return -EINVAL;
		total += (unsigned __int128)number.digits * unit->factor / number.scale;
		previous_factor = unit->factor;
	} while (*cursor);

	if (total < input->row->min || total > input->row->max)
		return -EINVAL;
	*out = (uint64_t)total;
	return 0;
}

static int parse_uint32(struct setting_input *input, const struct unit *units)
{
	uint64_t value = 0;
	int result = read_quantity(input, units, &value);

	if (result == 0)
		*(uint32_t *)input->field = (uint32_t)value;
	return result;
}

static int parse_count(struct setting_input *input)
{
	return parse_uint32(input, count_units);
}

static int parse_rate(struct setting_input *input)
{
	return parse_uint32(input, rate_units);
}

static int parse_duration(struct setting_input *input)
{
	return read_quantity(input, duration_units, input->field);
}

static int parse_size(struct setting_input *input)
{
	return read_quantity(input, size_units, input->field);
}

static void append_number(struct text_buffer *out, uint64_t value)
{
	char digits[24];

	snprintf(digits, sizeof digits, "%" PRIu64, value);
	text_append(out, digits);
}

static void format_uint32(const struct setting *row, const void *field, struct text_buffer *out)
{
	(void)row;
	append_number(out, *(const uint32_t *)field);
}

static void format_size(const struct setting *row, const void *field, struct text_buffer *out)
{
	(void)row;
	append_number(out, *(const uint64_t *)field);
}

static void format_duration(const struct setting *row, const void *field, struct text_buffer *out)
{
	format_size(row, field, out);
	text_append(out, "ns");
}

const struct setting_type setting_type_bool = {.parse = parse_bool, .format = format_bool};
const struct setting_type setting_type_choice = {.parse = parse_choice, .format = format_choice};
const struct setting_type setting_type_bits = {.parse = parse_bits, .format = format_bits};
const struct setting_type setting_type_count = {.parse = parse_count, .format = format_uint32};
const struct setting_type setting_type_rate = {.parse = parse_rate, .format = format_uint32};
const struct setting_type setting_type_size = {.parse = parse_size, .format = format_size};
const struct setting_type setting_type_duration = {.parse = parse_duration,
						   .format = format_duration};
