#include "exporter/symbolize/rules/rules.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"
#include "exporter/model/profile.h"
#include "exporter/symbolize/rules/pattern.h"
#include "shm/ring/tag_bytes.h"
#include "shm/settings/rule_syntax.h"
#include "shm/settings/text.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define SHOWN_BYTES 80
#define MAX_NAME_BYTES 16384 /* so that renames which feed each other can't grow without end */

struct rule {
	struct stack_rule syntax;
	struct pattern *pattern;
	char *text;
	atomic_bool has_warned;
};

struct rules {
	size_t count;
	struct rule *items;
};

struct rules *rules_new(const struct settings *settings)
{
	const struct setting_list *lines = &settings->rules;

	if (lines->count == 0)
		return NULL;

	struct rules *rules = rules_new_empty();
	rules->items = memory_zeroed(lines->count, sizeof *rules->items);
	for (; rules->count < lines->count; rules->count++) {
		struct rule *rule = &rules->items[rules->count];

		rule->text = memory_copy_string(lines->items[rules->count]);
		/* The settings have checked each line, so only an allocation can fail. */
		if (stack_rule_parse(rule->text, &rule->syntax, NULL) < 0)
			memory_exhausted();
		rule->pattern = pattern_new(&rule->syntax.pattern);
	}
	return rules;
}

struct rules *rules_new_empty(void)
{
	return memory_zeroed(1, sizeof(struct rules));
}

void rules_free(struct rules *rules)
{
	if (!rules)
		return;
	for (size_t i = 0; i < rules->count; i++) {
		stack_rule_fini(&rules->items[i].syntax);
		pattern_free(rules->items[i].pattern);
		free(rules->items[i].text);
	}
	free(rules->items);
	free(rules);
}

static bool matches(struct rule *rule, const char *subject, struct pattern_groups *groups)
{
	enum pattern_result result = pattern_match(rule->pattern, subject, groups);

	/* Relaxed: the flag protects nothing, and only keeps the warning from repeating. */
	if (result == PATTERN_UNDECIDED &&
	    !atomic_exchange_explicit(&rule->has_warned, true, memory_order_relaxed)) {
		AUTO_FREE char *shown_rule = text_shortened(rule->text, SHOWN_BYTES);
		AUTO_FREE char *shown_subject = text_shortened(subject, SHOWN_BYTES);

		log_message(LOG_WARNING,
			    "the rule \"%s\" was not applied to \"%s\", and may miss other names: "
			    "matching takes more than %d million steps or %d MiB. Use fewer "
			    "repetitions in its pattern",
			    shown_rule, shown_subject, PATTERN_MAX_STEPS / 1000000,
			    PATTERN_MAX_MIB);
	}
	return result == PATTERN_MATCHES;
}

/* Replaces *name by the rule's new name, unless that comes out empty. `subject` may be *name. */
static void rename_to(struct rule *rule, const char *subject, char **name)
{
	struct pattern_groups groups;
	struct text_buffer text = {0};

	if (!matches(rule, subject, &groups))
		return;
	for (const char *c = rule->syntax.new_name; *c; c++) {
		if (c[0] == '$' && text_is_digit(c[1])) {
			struct pattern_span group = groups.spans[*++c - '0'];

			text_append_bytes(&text, subject + group.start, group.end - group.start);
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

/* A relative path is also tried with a leading slash, so that a pattern that starts at a slash
 * finds it. That form is left in *rooted, for free(). */
static bool matches_path(struct rule *rule, const char *path, char **rooted)
{
	if (!*path)
		return false;
	if (matches(rule, path, NULL))
		return true;
	if (*path == '/')
		return false;
	*rooted = memory_format("/%s", path);
	return matches(rule, *rooted, NULL);
}

struct frame_actions rules_match_frame(const struct rules *rules, const char *function,
				       const char *file, const char *module)
{
	struct frame_actions actions = {0};

	for (size_t i = 0; i < rules->count && !actions.dropped; i++) {
		struct rule *rule = &rules->items[i];
		const char *subject = actions.new_name ? actions.new_name : function;
		AUTO_FREE char *rooted = NULL;
		bool matched =
			rule->syntax.subject == RULE_FUNCTION && matches(rule, subject, NULL);

		if (rule->syntax.subject == RULE_FILE || rule->syntax.subject == RULE_MODULE) {
			subject = rule->syntax.subject == RULE_FILE ? file : module;
			matched = matches_path(rule, subject, &rooted);
		}
		if (matched) {
			actions.dropped = rule->syntax.action == RULE_DROP;
			actions.cuts_callees |= rule->syntax.action == RULE_CUT_CALLEES;
			actions.cuts_callers |= rule->syntax.action == RULE_CUT_CALLERS;
			if (rule->syntax.action == RULE_RENAME)
				rename_to(rule, rooted ? rooted : subject, &actions.new_name);
		}
	}
	return actions;
}

/* False if the tag is dropped. *new_key is for free(), and NULL unless it is renamed. */
static bool apply_to_key(const struct rules *rules, const char *key, char **new_key)
{
	*new_key = NULL;
	for (size_t i = 0; i < rules->count && strcmp(key, LABEL_SERVICE_NAME) != 0; i++) {
		struct rule *rule = &rules->items[i];

		if (rule->syntax.subject != RULE_TAG_KEY || !matches(rule, key, NULL))
			continue;
		if (rule->syntax.action == RULE_DROP_TAG)
			return false;
		rename_to(rule, key, new_key);
		key = *new_key ? *new_key : key;
	}
	return true;
}

/* Whether the label stays as it is. If it is renamed, it goes to `renamed`. */
static bool keep_label(const struct rules *rules, const char *key, const void *value,
		       size_t value_bytes, struct buffer *renamed)
{
	char *new_key;
	bool kept = apply_to_key(rules, key, &new_key);
	bool is_renamed = new_key != NULL;

	if (kept && is_renamed)
		label_append(renamed, new_key,
			     (uint8_t)text_prefix_bytes(new_key, TAG_MAX_KEY_BYTES), value,
			     (uint16_t)value_bytes);
	free(new_key);
	return kept && !is_renamed;
}

/* Sets the id to zero if a rule drops or renames it. Readers take a zero id for none.  */
static void rewrite_id(const struct rules *rules, const char *key, uint8_t *id, size_t size,
		       struct buffer *renamed)
{
	struct hex_text hex = text_hex(id, size);

	if (!keep_label(rules, key, hex.text, strspn(hex.text, "0") == 2 * size ? 0 : 2 * size,
			renamed))
		memset(id, 0, size);
}

static void rewrite_span(const struct rules *rules, const struct tag_view *tag, struct buffer *out,
			 struct buffer *renamed)
{
	uint8_t ids[TAG_SPAN_ID_BYTES + TAG_TRACE_ID_BYTES] = {0};
	struct tag_header header = {TAG_SPAN, 0, sizeof ids};

	if (tag->header.value_bytes < TAG_SPAN_ID_BYTES)
		return;
	memcpy(ids, tag->value,
	       tag->header.value_bytes < sizeof ids ? TAG_SPAN_ID_BYTES : sizeof ids);
	rewrite_id(rules, LABEL_SPAN_ID, ids, TAG_SPAN_ID_BYTES, renamed);
	rewrite_id(rules, LABEL_TRACE_ID, ids + TAG_SPAN_ID_BYTES, TAG_TRACE_ID_BYTES, renamed);
	buffer_append(out, &header, sizeof header);
	buffer_append(out, ids, sizeof ids);
}

void rules_rewrite_tags(const struct rules *rules, const uint8_t *tags, size_t size,
			struct buffer *out)
{
	AUTO(buffer) renamed = {0};
	struct tag_view tag;

	for (size_t start = 0, end = 0; tag_next(tags, size, &end, &tag); start = end) {
		char key[UINT8_MAX + 1] = "thread_name";

		if (tag.header.kind == TAG_TEXT)
			*(char *)mempcpy(key, tag.key, tag.header.key_bytes) = '\0';
		if (tag.header.kind == TAG_SPAN)
			rewrite_span(rules, &tag, out, &renamed);
		else if ((tag.header.kind != TAG_TEXT && tag.header.kind != TAG_THREAD_NAME) ||
			 keep_label(rules, key, tag.value, tag.header.value_bytes, &renamed))
			buffer_append(out, tags + start, end - start);
	}
	buffer_append(out, renamed.bytes, renamed.size);
}
