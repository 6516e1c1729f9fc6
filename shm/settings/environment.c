/* Reads the settings from the environment, and writes them into a new one. */
#include "shm/settings/check.h"
#include "shm/settings/otel_variables.h"
#include "shm/settings/sources.h"
#include "shm/settings/text.h"
#include "shm/settings/tls_variables.h"
#include "shm/settings/types.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A token from a stronger source rules out a user and password from a weaker one, and vice versa.
 */
static bool is_overridden(const struct settings *stronger, size_t field_off)
{
	if (settings_is_given(stronger, field_off))
		return true;
	if (field_off == SETTING_FIELD(auth_token))
		return settings_is_given(stronger, SETTING_FIELD(auth_user)) ||
		       settings_is_given(stronger, SETTING_FIELD(auth_password));
	return (field_off == SETTING_FIELD(auth_user) ||
		field_off == SETTING_FIELD(auth_password)) &&
	       settings_is_given(stronger, SETTING_FIELD(auth_token));
}

/* Loads the RINGPROF_ variables, or with `fallback` the PYROSCOPE_ ones. */
static int load_variables(struct settings *settings, unsigned scopes, bool fallback,
			  struct error *error)
{
	const struct settings stronger = *settings; /* only its `given` bits are read */

	for (const struct setting *row = settings_table; row < SETTINGS_TABLE_END; row++) {
		char own[SETTING_VARIABLE_BYTES];

		if (!(row->scope & scopes) || (fallback && !row->fallback))
			continue;
		setting_variable(row, own);
		const char *variable = fallback ? row->fallback : own;
		const char *value = setting_variable_value(variable);
		if (!value || (fallback && setting_variable_value(own)))
			continue;
		bool keep_given = is_overridden(&stronger, row->field_off);
		if (keep_given && !row->type->merges)
			continue;

		struct setting_input input = setting_input_for(settings, row);
		input.keep_given = keep_given;
		int result = setting_apply(&input, variable, value, error);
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
	for (const struct setting *row = settings_table; row < SETTINGS_TABLE_END; row++) {
		char variable[SETTING_VARIABLE_BYTES];

		setting_variable(row, variable);
		if ((row->scope & scopes) && strncmp(entry, variable, strlen(variable)) == 0 &&
		    entry[strlen(variable)] == '=')
			return true;
	}
	return false;
}

/* Appends "VARIABLE=value" and its NUL, unless the setting is unset, or was not given and has its
 * default. */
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

/* Turns strings that lie back to back into one allocation: a NULL-terminated array, then the
 * strings. */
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
	for (const struct setting *row = settings_table; row < SETTINGS_TABLE_END; row++)
		if ((row->scope & scopes) && row->type->format)
			append_variable(&entries, row, settings, &defaults);
	settings_fini(&defaults);
	*out = entries.failed ? NULL : pack_entries(&entries);
	free(entries.bytes);
	return *out ? 0 : -ENOMEM;
}
