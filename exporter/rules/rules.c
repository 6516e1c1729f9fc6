#include "exporter/rules/rules.h"
#include "exporter/base/memory.h"
#include "exporter/model/profile.h"
#include "exporter/model/text.h"
#include "shm/ring/tag_bytes.h"
#include "shm/settings/rule_syntax.h"
#include "shm/settings/text.h"

#include <stdio.h>
#include <stdlib.h>

#define MAX_GROUPS 10
#define MAX_NAME_BYTES 16384 /* so that renames which feed each other can't grow without end */

struct rules {
	size_t count;
	struct stack_rule items[];
};

struct rules *rules_new(const struct settings *settings)
{
	const struct setting_list *lines = &settings->rules;

	if (lines->count == 0)
		return NULL;

	struct rules *rules = memory_zeroed(1, sizeof *rules + lines->count * sizeof *rules->items);
	/* The settings have checked each line, so only an allocation can fail. */
	for (; rules->count < lines->count; rules->count++)
		if (stack_rule_parse(lines->items[rules->count], &rules->items[rules->count], NULL))
			memory_exhausted();
	return rules;
}

struct rules *rules_new_empty(void)
{
	return memory_zeroed(1, sizeof(struct rules));
}

void rules_free(struct rules *rules)
{
	for (size_t i = 0; rules && i < rules->count; i++)
		stack_rule_fini(&rules->items[i]);
	free(rules);
}

static bool matches(const struct stack_rule *rule, const char *subject)
{
	return regexec(&rule->pattern, subject, 0, NULL, 0) == 0;
}

/* Replaces *name, which `subject` may be, unless the new name comes out empty. */
static void rename_to(const struct stack_rule *rule, const char *subject, char **name)
{
	regmatch_t groups[MAX_GROUPS];
	struct text_buffer text = {0};

	if (regexec(&rule->pattern, subject, MAX_GROUPS, groups, 0) != 0)
		return;
	for (const char *c = rule->new_name; *c; c++) {
		if (c[0] == '$' && text_is_digit(c[1])) {
			const regmatch_t *group = &groups[*++c - '0'];

			if (group->rm_so >= 0)
				text_append_bytes(&text, subject + group->rm_so,
						  (size_t)(group->rm_eo - group->rm_so));
		} else {
			c += c[0] == '$' && c[1] == '$';
			text_append_bytes(&text, c, 1);
		}
	}
	if (text.failed)
		memory_exhausted();
	if (text.size == 0) {
		free(text.bytes);
		return;
	}
	text_cut(text.bytes, MAX_NAME_BYTES);
	free(*name);
	*name = text.bytes;
}

/* So that a pattern for a path's last parts also finds a path that has no others. */
static bool matches_path(const struct stack_rule *rule, const char *path, char **rooted)
{
	if (!*path)
		return false;
	if (matches(rule, path))
		return true;
	if (*path == '/')
		return false;
	if (asprintf(rooted, "/%s", path) < 0)
		memory_exhausted();
	return matches(rule, *rooted);
}

struct frame_verdict rules_judge_frame(const struct rules *rules, const char *function,
				       const char *file, const char *module)
{
	struct frame_verdict verdict = {0};

	for (size_t i = 0; i < rules->count && !verdict.dropped; i++) {
		const struct stack_rule *rule = &rules->items[i];
		const char *subject = verdict.new_name ? verdict.new_name : function;
		char *rooted = NULL;
		bool matched = rule->subject == RULE_FUNCTION && matches(rule, subject);

		if (rule->subject == RULE_FILE || rule->subject == RULE_MODULE) {
			subject = rule->subject == RULE_FILE ? file : module;
			matched = matches_path(rule, subject, &rooted);
		}
		if (matched) {
			verdict.dropped = rule->action == RULE_DROP;
			verdict.cuts_callees |= rule->action == RULE_CUT_CALLEES;
			verdict.cuts_callers |= rule->action == RULE_CUT_CALLERS;
			if (rule->action == RULE_RENAME)
				rename_to(rule, rooted ? rooted : subject, &verdict.new_name);
		}
		free(rooted);
	}
	return verdict;
}

/* False if the tag is dropped. *new_key is for free(), and NULL unless it is renamed. */
static bool judge_key(const struct rules *rules, const char *key, char **new_key)
{
	*new_key = NULL;
	for (size_t i = 0; i < rules->count && strcmp(key, LABEL_SERVICE_NAME) != 0; i++) {
		const struct stack_rule *rule = &rules->items[i];

		if (rule->subject != RULE_TAG_KEY || !matches(rule, key))
			continue;
		if (rule->action == RULE_DROP_TAG)
			return false;
		rename_to(rule, key, new_key);
		key = *new_key ? *new_key : key;
	}
	return true;
}

static void append_bytes(struct label_buffer *out, const void *bytes, size_t size)
{
	if (size == 0)
		return;
	out->bytes = memory_reserve(out->bytes, &out->capacity, out->size + size, 1);
	memcpy(out->bytes + out->size, bytes, size);
	out->size += size;
}

/* Whether the label stays as it is. If it is renamed, it goes to `renamed`. */
static bool keep_label(const struct rules *rules, const char *key, const void *value,
		       size_t value_bytes, struct label_buffer *renamed)
{
	char *new_key;
	bool kept = judge_key(rules, key, &new_key);
	bool is_renamed = new_key != NULL;

	if (kept && is_renamed)
		label_buffer_add(renamed, new_key,
				 (uint8_t)text_prefix_bytes(new_key, TAG_MAX_KEY_BYTES), value,
				 (uint16_t)value_bytes);
	free(new_key);
	return kept && !is_renamed;
}

/* Zeroes an id that does not stay, which reads as absent. */
static void rewrite_id(const struct rules *rules, const char *key, uint8_t *id, size_t size,
		       struct label_buffer *renamed)
{
	char hex[2 * TAG_TRACE_ID_BYTES + 1] = "";

	for (size_t i = 0; i < size; i++)
		snprintf(hex + 2 * i, 3, "%02x", id[i]);
	if (!keep_label(rules, key, hex, strspn(hex, "0") == 2 * size ? 0 : 2 * size, renamed))
		memset(id, 0, size);
}

static void rewrite_span(const struct rules *rules, const struct tag_view *tag,
			 struct label_buffer *out, struct label_buffer *renamed)
{
	uint8_t ids[TAG_SPAN_ID_BYTES + TAG_TRACE_ID_BYTES] = {0};
	struct tag_header header = {TAG_SPAN, 0, sizeof ids};

	if (tag->header.value_bytes < TAG_SPAN_ID_BYTES)
		return;
	memcpy(ids, tag->value,
	       tag->header.value_bytes < sizeof ids ? TAG_SPAN_ID_BYTES : sizeof ids);
	rewrite_id(rules, LABEL_SPAN_ID, ids, TAG_SPAN_ID_BYTES, renamed);
	rewrite_id(rules, LABEL_TRACE_ID, ids + TAG_SPAN_ID_BYTES, TAG_TRACE_ID_BYTES, renamed);
	append_bytes(out, &header, sizeof header);
	append_bytes(out, ids, sizeof ids);
}

void rules_rewrite_tags(const struct rules *rules, const uint8_t *tags, size_t size,
			struct label_buffer *out)
{
	struct label_buffer renamed = {0};
	struct tag_view tag;

	for (size_t start = 0, end = 0; tag_next(tags, size, &end, &tag); start = end) {
		char key[UINT8_MAX + 1] = "thread_name";

		if (tag.header.kind == TAG_TEXT)
			*(char *)mempcpy(key, tag.key, tag.header.key_bytes) = '\0';
		if (tag.header.kind == TAG_SPAN)
			rewrite_span(rules, &tag, out, &renamed);
		else if ((tag.header.kind != TAG_TEXT && tag.header.kind != TAG_THREAD_NAME) ||
			 keep_label(rules, key, tag.value, tag.header.value_bytes, &renamed))
			append_bytes(out, tags + start, end - start);
	}
	append_bytes(out, renamed.bytes, renamed.size);
	free(renamed.bytes);
}
