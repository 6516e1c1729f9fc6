#include "exporter/output/formats/push_labels.h"
#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "exporter/output/formats/otlp_conventions.h"
#include "exporter/output/formats/push_limits.h"

#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
#define RENAMED_PREFIX "tag_"
#define FALLBACK_SERVICE "unknown_service"
#define OTLP_SERVICE_NAME "service.name"
#define SPAN_ID "span_id"
#define SPAN_ID_ALIAS "profile_id"
#define TRACE_ID "trace_id"
#define SPAN_ID_DIGITS 16
#define TRACE_ID_DIGITS 32
/* Leaves room for the prefix, and for a numeric suffix that makes the name unique. */
#define MAX_STEM_BYTES (PUSH_MAX_LABEL_NAME_BYTES - 16)

struct label_list {
	struct profile *profile;
	struct profile_label items[PUSH_MAX_TAGS + 3]; /* and the service, span id and trace id */
	size_t count;
	size_t tag_count;
	size_t max_tags;
	bool is_otlp;
	bool keeps_names; /* don't rewrite names, except those that the server reserves */
};

bool push_label_is_per_sample(const char *name)
{
	return strcmp(name, SPAN_ID) == 0 || strcmp(name, TRACE_ID) == 0;
}

static bool is_hex(const char *text, size_t digits)
{
	return strlen(text) == digits && strspn(text, DIGITS "abcdefABCDEF") == digits;
}

/* The server silently drops an id of any other form. */
static bool is_trace_link(const char *name, const char *value)
{
	return (strcmp(name, SPAN_ID) == 0 && is_hex(value, SPAN_ID_DIGITS)) ||
	       (strcmp(name, TRACE_ID) == 0 && is_hex(value, TRACE_ID_DIGITS));
}

static bool is_reserved(const struct label_list *list, const char *name)
{
	return strncmp(name, "__", 2) == 0 || push_label_is_per_sample(name) ||
	       strcmp(name, SPAN_ID_ALIAS) == 0 || strcmp(name, LABEL_SERVICE_NAME) == 0 ||
	       (list->is_otlp && strcmp(name, OTLP_SERVICE_NAME) == 0);
}

static bool needs_prefix(const struct label_list *list, const char *name)
{
	return is_reserved(list, name) || (!list->keeps_names && strspn(name, DIGITS) > 0);
}

static bool is_usable_name(const struct label_list *list, const char *name)
{
	size_t length = strlen(name);

	return length <= PUSH_MAX_LABEL_NAME_BYTES && !needs_prefix(list, name) &&
	       (list->keeps_names || strspn(name, NAME_CHARACTERS) == length);
}

static bool is_taken(const struct label_list *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(profile_string(list->profile, list->items[i].key), name) == 0)
			return true;
	return false;
}

static void add_label(struct label_list *list, const char *name, const char *value)
{
	size_t value_bytes = text_prefix_bytes(value, PUSH_MAX_LABEL_VALUE_BYTES);
	struct profile_label *label = &list->items[list->count++];

	label->key = profile_add_string(list->profile, name);
	label->value = profile_add_text(list->profile, value, value_bytes);
}

static void sanitize(const char *key, char stem[MAX_STEM_BYTES + 1])
{
	size_t length = 0;

	for (; *key && length < MAX_STEM_BYTES; key++) {
		bool starts_character = ((uint8_t)*key & 0xc0) != 0x80;

		if (starts_character)
			stem[length++] = strchr(NAME_CHARACTERS, *key) ? *key : '_';
	}
	stem[length] = '\0';
}

static void add_renamed_label(struct label_list *list, const char *key, const char *value)
{
	char stem[MAX_STEM_BYTES + 1];
	char name[PUSH_MAX_LABEL_NAME_BYTES + 1];

	/* A reserved name gets the same substitute whatever `label-names` says. */
	if (list->keeps_names && !is_reserved(list, key))
		snprintf(stem, sizeof stem, "%.*s", (int)text_prefix_bytes(key, MAX_STEM_BYTES),
			 key);
	else
		sanitize(key, stem);

	const char *prefix = needs_prefix(list, stem) ? RENAMED_PREFIX : "";
	snprintf(name, sizeof name, "%s%s", prefix, stem);
	for (unsigned number = 2; is_taken(list, name); number++)
		snprintf(name, sizeof name, "%s%s_%u", prefix, stem, number);
	add_label(list, name, value);
}

static bool claim_tag_slot(struct label_list *list, const char *key)
{
	if (list->tag_count == list->max_tags) {
		log_once(LOG_WARNING,
			 "the server takes at most %zu tags on a sample; pushes leave out "
			 "the rest, such as \"%.*s\"",
			 list->max_tags, (int)text_prefix_bytes(key, 64), key);
		return false;
	}
	list->tag_count++;
	return true;
}

static bool is_not_a_tag(const char *key, const char *value)
{
	return strcmp(key, LABEL_SERVICE_NAME) == 0 || is_trace_link(key, value);
}

/* The bindings add these tags on their own, as Pyroscope's SDKs do. */
static bool is_added_by_sdk(const char *key)
{
	return strcmp(key, "otel.scope.name") == 0 || strcmp(key, "otel.scope.version") == 0 ||
	       strcmp(key, "process.runtime.name") == 0 ||
	       strcmp(key, "process.runtime.version") == 0;
}

/* The SDK's tags get only the slots that the user's tags have left. Any that don't fit are dropped
 * without a warning, since the user never set them. */
static void add_sdk_labels(struct label_list *list, const struct profile *source,
			   const struct profile_label *labels, size_t count)
{
	for (size_t i = 0; i < count && list->tag_count < list->max_tags; i++) {
		const char *key = profile_string(source, labels[i].key);
		const char *value = profile_string(source, labels[i].value);

		if (!is_added_by_sdk(key))
			continue;
		list->tag_count++;
		if (is_usable_name(list, key))
			add_label(list, key, value);
		else
			add_renamed_label(list, key, value);
	}
}

/* The SDKs' tracing integrations may set the span's id under this older name. */
static bool is_span_id_alias(const struct label_list *list, const char *key, const char *value)
{
	return list->keeps_names && strcmp(key, SPAN_ID_ALIAS) == 0 &&
	       is_hex(value, SPAN_ID_DIGITS) && !is_taken(list, SPAN_ID);
}

/* Our own labels, such as pid, take OpenTelemetry's names unless a tag has those already. */
static void use_conventional_names(struct label_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		const char *name =
			otlp_conventional_name(profile_string(list->profile, list->items[i].key));

		if (name && !is_taken(list, name))
			list->items[i].key = profile_add_string(list->profile, name);
	}
}

uint32_t push_labels_copy(struct profile *target, const struct profile *source, uint32_t label_set,
			  const struct settings *settings)
{
	bool is_otlp = settings->protocol == PROTOCOL_OTLP;
	struct label_list list = {
		.profile = target,
		.max_tags = is_otlp ? OTLP_MAX_TAGS : PUSH_MAX_TAGS,
		.is_otlp = is_otlp,
		.keeps_names = settings->label_names == LABEL_NAMES_AUTO
				       ? is_otlp
				       : settings->label_names == LABEL_NAMES_AS_GIVEN,
	};
	size_t count;
	const struct profile_label *labels = profile_label_set(source, label_set, &count);

	/* Valid names go first, so that a renamed tag never displaces one. */
	for (size_t i = 0; i < count; i++) {
		const char *key = profile_string(source, labels[i].key);
		const char *value = profile_string(source, labels[i].value);

		if (is_added_by_sdk(key))
			continue;
		if (is_not_a_tag(key, value) ||
		    (is_usable_name(&list, key) && claim_tag_slot(&list, key)))
			add_label(&list, key, value);
	}
	for (size_t i = 0; i < count; i++) {
		const char *key = profile_string(source, labels[i].key);
		const char *value = profile_string(source, labels[i].value);

		if (is_added_by_sdk(key))
			continue;
		if (is_span_id_alias(&list, key, value))
			add_label(&list, SPAN_ID, value);
		else if (!is_not_a_tag(key, value) && !is_usable_name(&list, key) &&
			 claim_tag_slot(&list, key))
			add_renamed_label(&list, key, value);
	}
	add_sdk_labels(&list, source, labels, count);
	if (list.keeps_names && otlp_is_standard(settings))
		use_conventional_names(&list);
	if (!is_taken(&list, LABEL_SERVICE_NAME))
		add_label(&list, LABEL_SERVICE_NAME, FALLBACK_SERVICE);
	return profile_add_label_set(target, list.items, list.count);
}
