/*
 * PCRE2 backtracks and takes the first match that it finds, where POSIX takes the longest. To get
 * POSIX's result, shm/settings/rule_expression.h puts callouts into the pattern that it translates.
 * The callout at the end records each match, and makes PCRE2 backtrack to look for a longer one.
 * The others fail a path that reaches the same place in both pattern and subject as an earlier
 * path, since it can find nothing new. So no pattern takes exponential time.
 */
#include "exporter/symbolize/rules/pattern.h"
#include "exporter/base/memory.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <limits.h>
#include <pcre2.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define CALLOUT_BYTES (sizeof "(?C)" - 1)
#define CALLOUT_CONTINUE 0
#define CALLOUT_BACKTRACK 1
#define CALLOUT_STOP PCRE2_ERROR_NOMATCH

struct pattern {
	pcre2_code *code;
	size_t place_count;   /* no two callouts have the same place */
	uint8_t *rule_groups; /* by PCRE2's group: the number that it has in the rule */
};

struct search {
	const struct pattern *pattern;
	struct pattern_groups *groups;
	bool has_match;
	unsigned steps;
	uint8_t *visited; /* a bit for each place at each offset in the subject */
};

static void read_group_names(struct pattern *pattern)
{
	uint32_t count;
	uint32_t entry_bytes;
	PCRE2_SPTR entry;

	pcre2_pattern_info(pattern->code, PCRE2_INFO_NAMECOUNT, &count);
	pcre2_pattern_info(pattern->code, PCRE2_INFO_NAMEENTRYSIZE, &entry_bytes);
	pcre2_pattern_info(pattern->code, PCRE2_INFO_NAMETABLE, (void *)&entry);
	pattern->rule_groups = memory_zeroed((size_t)count + 1, sizeof *pattern->rule_groups);
	/* An entry is a group's number in two bytes, and then its name: g and a digit. */
	for (; count > 0; count--, entry += entry_bytes)
		pattern->rule_groups[entry[0] << CHAR_BIT | entry[1]] = (uint8_t)(entry[3] - '0');
}

struct pattern *pattern_new(const struct rule_expression *expression)
{
	struct pattern *pattern = memory_zeroed(1, sizeof *pattern);
	PCRE2_SIZE error_offset;
	int error;

	pattern->code = pcre2_compile((PCRE2_SPTR)expression->text, PCRE2_ZERO_TERMINATED,
				      PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY | PCRE2_DUPNAMES |
					      PCRE2_NO_AUTO_POSSESS,
				      &error, &error_offset, NULL);
	/* The translation has checked the syntax and the size, so only an allocation can fail. */
	if (!pattern->code)
		memory_exhausted();
	pattern->place_count = strlen(expression->text) / CALLOUT_BYTES + 1;
	read_group_names(pattern);
	return pattern;
}

void pattern_free(struct pattern *pattern)
{
	if (!pattern)
		return;
	pcre2_code_free(pattern->code);
	free(pattern->rule_groups);
	free(pattern);
}

static int visit(struct search *search, const pcre2_callout_block *block)
{
	size_t offsets = block->subject_length + 1;
	size_t bytes = search->pattern->place_count * offsets / CHAR_BIT + 1;
	size_t bit = block->pattern_position / CALLOUT_BYTES * offsets + block->current_position;
	uint8_t mask = (uint8_t)(1U << bit % CHAR_BIT);

	if (++search->steps > PATTERN_MAX_STEPS || bytes > (size_t)PATTERN_MAX_MIB << 20)
		return PCRE2_ERROR_CALLOUT;
	if (!search->visited)
		search->visited = memory_zeroed(bytes, 1);
	if (search->visited[bit / CHAR_BIT] & mask)
		return CALLOUT_BACKTRACK;
	search->visited[bit / CHAR_BIT] |= mask;
	return CALLOUT_CONTINUE;
}

static void record_groups(struct search *search, const pcre2_callout_block *block)
{
	*search->groups = (struct pattern_groups){{{block->start_match, block->current_position}}};
	for (size_t i = 1; i < block->capture_top; i++) {
		struct pattern_span *span = &search->groups->spans[search->pattern->rule_groups[i]];
		struct pattern_span copy = {block->offset_vector[2 * i],
					    block->offset_vector[2 * i + 1]};

		/* The translation may copy a repeated group. The copy that matched last counts. */
		if (copy.start != PCRE2_UNSET && copy.end > span->end)
			*span = copy;
	}
}

static int on_callout(pcre2_callout_block *block, void *context)
{
	struct search *search = context;

	if (search->has_match && block->start_match != search->groups->spans[0].start)
		return CALLOUT_STOP;
	if (block->callout_number != RULE_END_CALLOUT)
		return visit(search, block);
	if (search->groups &&
	    (!search->has_match || block->current_position > search->groups->spans[0].end))
		record_groups(search, block);
	search->has_match = true;
	return search->groups && block->current_position < block->subject_length ? CALLOUT_BACKTRACK
										 : CALLOUT_STOP;
}

enum pattern_result pattern_match(const struct pattern *pattern, const char *subject,
				  struct pattern_groups *groups)
{
	struct search search = {.pattern = pattern, .groups = groups};
	pcre2_match_context *context = pcre2_match_context_create(NULL);
	pcre2_match_data *data = pcre2_match_data_create(1, NULL);

	if (!context || !data)
		memory_exhausted();
	pcre2_set_callout(context, on_callout, &search);
	pcre2_set_heap_limit(context, PATTERN_MAX_MIB << 10);

	int result = pcre2_match(pattern->code, (PCRE2_SPTR)subject, PCRE2_ZERO_TERMINATED, 0, 0,
				 data, context);
	pcre2_match_data_free(data);
	pcre2_match_context_free(context);
	free(search.visited);
	if (result != PCRE2_ERROR_NOMATCH)
		return PATTERN_UNDECIDED;
	return search.has_match ? PATTERN_MATCHES : PATTERN_DIFFERS;
}
