/* Finds a setting by its name, and parses a value into it. */
#include "shm/settings/settings.h"

#include "shm/settings/check.h"
#include "shm/settings/choices.h"
#include "shm/settings/sources.h"
#include "shm/settings/text.h"
#include "shm/settings/types.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SHOWN_BYTES 160

const struct setting *settings_find(const char *name)
{
	for (const struct setting *row = settings_table; row < SETTINGS_TABLE_END; row++)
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

struct setting_input setting_input_for(struct settings *settings, const struct setting *row)
{
	return (struct setting_input){
		.settings = settings, .row = row, .field = (char *)settings + row->field_off};
}

void settings_init(struct settings *settings)
{
	*settings = (struct settings){0};
	for (const struct setting *row = settings_table; row < SETTINGS_TABLE_END; row++) {
		struct setting_input input = setting_input_for(settings, row);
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
	for (const struct setting *row = settings_table; row < SETTINGS_TABLE_END; row++)
		if (row->type->release)
			row->type->release((char *)settings + row->field_off);
	*settings = (struct settings){0};
}

static int describe_failure(const struct setting_input *input, int code, const char *source,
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

int setting_apply(struct setting_input *input, const char *source, const char *value,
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
		return describe_failure(input, result, source, value, error);
	settings_mark_given(input->settings, input->row->field_off);
	return 0;
}

int settings_set(struct settings *settings, const char *name, const char *value,
		 struct error *error)
{
	const struct setting *row = settings_find(name);

	if (!row)
		return error_set(error, -EINVAL, "there is no setting named \"%.64s\"", name);
	struct setting_input input = setting_input_for(settings, row);
	input.single = !row->item_name || text_is_word(name, row->item_name);
	return setting_apply(&input, name, value ? value : "", error);
}

int setting_set_if_unset(struct settings *settings, const char *name, const char *source,
			 const char *value, struct error *error)
{
	const struct setting *row = settings_find(name);
	struct setting_input input = setting_input_for(settings, row);

	input.keep_given = settings_is_given(settings, row->field_off);
	return input.keep_given && !row->type->merges ? 0
						      : setting_apply(&input, source, value, error);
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
		return settings_set(settings, name, value, error); /* for its error message */
	if (row->field_off == SETTING_FIELD(server) && settings_have_destination(settings))
		return 0;
	if (row->field_off != SETTING_FIELD(tags))
		return setting_set_if_unset(settings, name, name, value, error);

	/* A failure means that the list is full, and the tags before it are kept. Then drop the
	 * newest tags until the rest fit a ring. */
	setting_set_if_unset(settings, name, name, value, NULL);
	while (!settings_tags_fit(tags)) {
		tags->count--;
		free(tags->items[tags->count].key);
		free(tags->items[tags->count].value);
		tags->items[tags->count] = (struct setting_pair){0};
	}
	return 0;
}
