#include "exporter/source/jemalloc/dump_parser.h"

#include <errno.h>
#include <math.h>
#include <string.h>

static bool take_text(const char **at, const char *text)
{
	*at += strspn(*at, " \t\r");
	if (strncmp(*at, text, strlen(text)) != 0)
		return false;
	*at += strlen(text);
	return true;
}

static bool take_number(const char **at, unsigned base, uint64_t *number)
{
	static const char digits[] = "0123456789abcdef";
	const char *start = *at += strspn(*at, " \t");

	*number = 0;
	for (const char *digit; (digit = memchr(digits, **at, base)); ++*at)
		if (__builtin_mul_overflow(*number, base, number) ||
		    __builtin_add_overflow(*number, digit - digits, number))
			return false;
	return *at > start;
}

static bool is_over(const char *at)
{
	return take_text(&at, "") && !*at;
}

/* An object of this mean size was sampled with a chance of 1 - exp(-size / interval). jemalloc's
 * own prof_unbias only prepares its figures for this very formula, so it applies either way. */
static bool take_amount(const char **at, uint64_t interval_bytes, struct profile_values *amount)
{
	uint64_t objects, bytes;

	if (!take_number(at, 10, &objects) || !take_text(at, ":") || !take_number(at, 10, &bytes))
		return false;
	*amount = (struct profile_values){0};
	if (objects == 0 || bytes == 0)
		return true;

	double scale = -1 / expm1(-((double)bytes / (double)objects) / (double)interval_bytes);
	if (scale * (double)(bytes > objects ? bytes : objects) > (double)DUMP_MAX_ESTIMATE)
		return false;
	amount->count = (uint64_t)llround((double)objects * scale);
	amount->weight = (uint64_t)llround((double)bytes * scale);
	return true;
}

/* "t*: objects: bytes [objects: bytes]" */
static bool parse_counts(const struct dump_parser *parser, const char *at,
			 struct dump_counts *counts)
{
	return take_text(&at, "t*:") && take_amount(&at, parser->interval_bytes, &counts->live) &&
	       take_text(&at, "[") &&
	       take_amount(&at, parser->interval_bytes, &counts->allocated) &&
	       take_text(&at, "]") && is_over(at);
}

/* What follows the "@". */
static bool parse_addresses(const char *at, struct dump_stack *stack)
{
	for (stack->count = 0; stack->count < DUMP_MAX_FRAMES && take_text(&at, "0x");)
		if (!take_number(&at, 16, &stack->addresses[stack->count++]))
			return false;
	stack->is_cut = !is_over(at);
	return !stack->is_cut || stack->count == DUMP_MAX_FRAMES;
}

static bool parse_between_stacks(struct dump_parser *parser, const char *at)
{
	if (take_text(&at, "@")) {
		parser->state = DUMP_BEFORE_COUNTS;
		return parse_addresses(at, &parser->stack);
	}
	if (take_text(&at, "MAPPED_LIBRARIES:")) {
		parser->state = DUMP_AT_END;
		return true;
	}
	/* We skip a single thread's figures, which "t*" includes, and the ages that newer versions
	 * add. */
	return is_over(at) || (at[0] == 't' && at[1] >= '0' && at[1] <= '9') ||
	       take_text(&at, "f:");
}

static bool parse_line(struct dump_parser *parser, const char *at)
{
	switch (parser->state) {
	case DUMP_AT_START:
		parser->state = DUMP_BEFORE_TOTAL;
		return take_text(&at, "heap_v2/") &&
		       take_number(&at, 10, &parser->interval_bytes) && parser->interval_bytes &&
		       is_over(at);
	case DUMP_BEFORE_TOTAL:
		parser->state = DUMP_BETWEEN_STACKS;
		return parse_counts(parser, at, &parser->total);
	case DUMP_BEFORE_COUNTS:
		parser->state = DUMP_BETWEEN_STACKS;
		if (!parse_counts(parser, at, &parser->stack.counts))
			return false;
		parser->take(parser->context, &parser->stack);
		return true;
	default:
		return parse_between_stacks(parser, at);
	}
}

int dump_parser_feed(struct dump_parser *parser, const char *bytes, size_t size)
{
	for (size_t i = 0; i < size && parser->state < DUMP_AT_END; i++) {
		if (bytes[i] != '\n') {
			if (parser->length < sizeof parser->line - 1)
				parser->line[parser->length++] = bytes[i];
			continue;
		}
		parser->line[parser->length] = '\0';
		parser->line_number++;
		if (strlen(parser->line) != parser->length || !parse_line(parser, parser->line))
			parser->state = DUMP_FAILED;
		parser->length = 0;
	}
	return parser->state == DUMP_FAILED ? -EBADMSG : 0;
}

int dump_parser_finish(const struct dump_parser *parser)
{
	if (parser->state == DUMP_FAILED)
		return -EBADMSG;
	return parser->state == DUMP_AT_END ||
			       (parser->state == DUMP_BETWEEN_STACKS && parser->length == 0)
		       ? 0
		       : -ENODATA;
}
