/* Values from each source, in their order of precedence, and back into an environment. */
#include "shm/settings/settings.h"

#include "shm/settings/check.h"
#include "shm/settings/choices.h"
#include "shm/settings/otel_variables.h"
#include "shm/settings/sources.h"
#include "shm/settings/text.h"
#include "shm/settings/tls_variables.h"
#include "shm/settings/types.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SHOWN_BYTES 160
#define TABLE_END (settings_table + settings_table_rows)

int setting_refuse(struct setting_input *input, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(input->reason, sizeof input->reason, format, arguments);
	va_end(arguments);
	return -EINVAL;
}

const struct setting *settings_find(const char *name)
{
	for (const struct setting *row = settings_table; row < TABLE_END; row++)
		if (text_is_word(name, row->name) ||
		    (row->item_name && text_is_word(name, row->item_name)))
			return row;
	return NULL;
}

void setting_variable(const struct setting *row, char variable[SETTING_VARIABLE_BYTES])
{
	char *out = stpcpy(variable, "RINGPROF_");

	for (const char *c = row->name; *c; c++)
		*out++ = (char)(*c == '-' ? '_' : *c - 'a' + 'A');
	*out = '\0';
}

/* Rows that share a field, such as a token and its file, share the first one's bit. */
static uint64_t given_bit(size_t field_off)
{
	for (const struct setting *row = settings_table; row < TABLE_END; row++)
		if (row->field_off == field_off)
			return UINT64_C(1) << (row - settings_table);
	return 0;
}

bool settings_is_given(const struct settings *settings, size_t field_off)
{
	return settings->given & given_bit(field_off);
}

void settings_mark_given(struct settings *settings, size_t field_off)
{
	settings->given |= given_bit(field_off);
}

static struct setting_input input_for(struct settings *settings, const struct setting *row)
{
	return (struct setting_input){
		.settings = settings, .row = row, .field = (char *)settings + row->field_off};
}

void settings_init(struct settings *settings)
{
	*settings = (struct settings){0};
	for (const struct setting *row = settings_table; row < TABLE_END; row++) {
		struct setting_input input = input_for(settings, row);
		char text[16] = "";

		if (!row->preset)
			continue;
		input.text = strncpy(text, row->preset, sizeof text - 1);
		row->type->parse(&input);
	}
}

void settings_fini(struct settings *settings)
{
	if (!settings)
		return;
	for (const struct setting *row = settings_table; row < TABLE_END; row++)
		if (row->type->release)
			row->type->release((char *)settings + row->field_off);
	*settings = (struct settings){0};
}

static int explain(const struct setting_input *input, int code, const char *source,
		   const char *value, struct error *error)
{
	char shown[MAX_SHOWN_BYTES + 8] = "the value";

	if (code == -ENOMEM)
		return error_set(error, code, "%s: out of memory", source);
	if (!input->row->secret)
		snprintf(shown, sizeof shown, "\"%.*s%s\"", MAX_SHOWN_BYTES, value,
			 strlen(value) > MAX_SHOWN_BYTES ? "..." : "");
	return error_set(error, code, "%s: can't use %s%s%s; expected %s", source, shown,
			 *input->reason ? ": " : "", input->reason,
			 setting_accepts(input->row).text);
}

/* `source` is the setting's name as the user wrote it. */
static int apply(struct setting_input *input, const char *source, const char *value,
		 struct error *error)
{
	char *copy = strdup(value);
	int result = -ENOMEM;

	if (copy) {
		char *trimmed = text_trim(copy);

		input->text = text_unwrap(trimmed);
		input->quote = input->text == trimmed ? '\0' : *trimmed;
		result = input->row->type->parse(input);
	}
	free(copy);
	if (result < 0)
		return explain(input, result, source, value, error);
	settings_mark_given(input->settings, input->row->field_off);
	return 0;
}

int settings_set(struct settings *settings, const char *name, const char *value,
		 struct error *error)
{
	const struct setting *row = settings_find(name);

	if (!row)
		return error_set(error, -EINVAL, "there is no setting named \"%.64s\"", name);
	struct setting_input input = input_for(settings, row);
	input.single = !row->item_name || text_is_word(name, row->item_name);
	return apply(&input, name, value ? value : "", error);
}

int setting_offer(struct settings *settings, const char *name, const char *source,
		  const char *value, struct error *error)
{
	const struct setting *row = settings_find(name);
	struct setting_input input = input_for(settings, row);

	input.keep_given = settings_is_given(settings, row->field_off);
	return input.keep_given && !row->type->merges ? 0 : apply(&input, source, value, error);
}

const char *setting_variable_value(const char *variable)
{
	const char *value = variable ? getenv(variable) : NULL;

	if (!value)
		return NULL;
	const char *rest = value + strspn(value, TEXT_BLANKS);
	if (strncmp(rest, "\"\"", 2) == 0 || strncmp(rest, "''", 2) == 0)
		rest += 2;
	return rest[strspn(rest, TEXT_BLANKS)] ? value : NULL;
}

/* Credentials of one kind from a stronger source silence those of the other kind. */
static uint64_t with_rival_credentials(uint64_t given)
{
	uint64_t token = given_bit(offsetof(struct settings, auth_token));
	uint64_t basic = given_bit(offsetof(struct settings, auth_user)) |
			 given_bit(offsetof(struct settings, auth_password));

	return given | (given & token ? basic : 0) | (given & basic ? token : 0);
}

static int load_variables(struct settings *settings, unsigned scopes, bool fallback,
			  struct error *error)
{
	uint64_t settled = with_rival_credentials(settings->given);

	for (const struct setting *row = settings_table; row < TABLE_END; row++) {
		char own[SETTING_VARIABLE_BYTES];

		if (!(row->scope & scopes) || (fallback && !row->fallback))
			continue;
		setting_variable(row, own);
		const char *variable = fallback ? row->fallback : own;
		const char *value = setting_variable_value(variable);
		if (!value || (fallback && setting_variable_value(own)))
			continue;
		if ((settled & given_bit(row->field_off)) && !row->type->merges)
			continue;

		struct setting_input input = input_for(settings, row);
		input.keep_given = settled & given_bit(row->field_off);
		int result = apply(&input, variable, value, error);
		if (result < 0)
			return result;
	}
	return 0;
}

int settings_load_environment(struct settings *settings, unsigned scopes, struct error *error)
{
	int result = load_variables(settings, scopes, false, error);

	if (result == 0)
		result = load_variables(settings, scopes, true, error);
	if (result == 0)
		result = otel_variables_load(settings, scopes, error);
	if (settings_disabled_by_environment())
		settings->enabled = false;
	return result < 0 ? result : settings_check(settings, scopes, error);
}

bool settings_have_destination(const struct settings *settings)
{
	return settings->sidecar || settings->server || settings->listen || settings->outputs.count;
}

int settings_set_default(struct settings *settings, const char *name, const char *value,
			 struct error *error)
{
	const struct setting *row = settings_find(name);
	struct setting_pairs *tags = &settings->tags;

	if (!row)
		return settings_set(settings, name, value, error); /* which says so */
	if (row->field_off == offsetof(struct settings, server) &&
	    settings_have_destination(settings))
		return 0;
	if (row->field_off != offsetof(struct settings, tags))
		return setting_offer(settings, name, name, value, error);

	/* It fails when the list is full, and keeps the tags that came before. */
	setting_offer(settings, name, name, value, NULL);
	while (!settings_tags_fit(tags)) {
		tags->count--;
		free(tags->items[tags->count].key);
		free(tags->items[tags->count].value);
		tags->items[tags->count] = (struct setting_pair){0};
	}
	return 0;
}

bool settings_disabled_by_environment(void)
{
	static const char wrapping[] = "\"'" TEXT_BLANKS;
	const char *value = getenv("RINGPROF_ENABLED");

	if (!value)
		return false;
	value += strspn(value, wrapping);
	return setting_read_bool(value, strcspn(value, wrapping)) == 0;
}

static bool is_replaced(const char *entry, unsigned scopes)
{
	for (const struct setting *row = settings_table; row < TABLE_END; row++) {
		char variable[SETTING_VARIABLE_BYTES];

		setting_variable(row, variable);
		if ((row->scope & scopes) && strncmp(entry, variable, strlen(variable)) == 0 &&
		    entry[strlen(variable)] == '=')
			return true;
	}
	return false;
}

/* Appends "VARIABLE=value" and its NUL, unless leaving the variable out says the same. */
static void append_variable(struct text_buffer *entries, const struct setting *row,
			    const struct settings *settings, const struct settings *defaults)
{
	char variable[SETTING_VARIABLE_BYTES];
	struct text_buffer value = {0};
	struct text_buffer preset = {0};

	row->type->format(row, (const char *)settings + row->field_off, &value);
	row->type->format(row, (const char *)defaults + row->field_off, &preset);
	if (value.size > 0 && (settings_is_given(settings, row->field_off) || !preset.bytes ||
			       strcmp(value.bytes, preset.bytes) != 0)) {
		setting_variable(row, variable);
		text_append(entries, variable);
		text_append(entries, "=");
		text_append_bytes(entries, value.bytes, value.size + 1);
	}
	entries->failed |= value.failed || preset.failed;
	free(value.bytes);
	free(preset.bytes);
}

/* Strings that lie back to back, as an array and its strings in one allocation. */
static char **pack_entries(const struct text_buffer *entries)
{
	size_t count = 0;

	for (size_t at = 0; at < entries->size; at += strlen(entries->bytes + at) + 1)
		count++;
	char **array = malloc((count + 1) * sizeof *array + entries->size);
	if (!array)
		return NULL;
	char *strings = (char *)(array + count + 1);
	for (size_t i = 0, at = 0; i < count; i++) {
		array[i] = strings + at;
		at = stpcpy(array[i], entries->bytes + at) + 1 - strings;
	}
	array[count] = NULL;
	return array;
}

int settings_make_environment(const struct settings *settings, unsigned scopes, char *const *base,
			      char ***out)
{
	struct text_buffer entries = {0};
	struct settings defaults;

	for (; base && *base; base++) {
		if (text_starts_with(*base, "RINGPROF_") && is_replaced(*base, scopes))
			continue;
		if (scopes & SCOPE_EXPORTER)
			tls_variables_append_entry(&entries, *base);
		else
			text_append_bytes(&entries, *base, strlen(*base) + 1);
	}
	settings_init(&defaults);
	for (const struct setting *row = settings_table; row < TABLE_END; row++)
		if ((row->scope & scopes) && row->type->format)
			append_variable(&entries, row, settings, &defaults);
	settings_fini(&defaults);
	*out = entries.failed ? NULL : pack_entries(&entries);
	free(entries.bytes);
	return *out ? 0 : -ENOMEM;
}
