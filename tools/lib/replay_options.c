#include "tools/lib/replay_options.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "shm/settings/table.h"
#include "tools/lib/time_text.h"

#include <errno.h>
#include <string.h>

#define FIELD(member) offsetof(struct replay_options, member)

static int parse_time(void *field, const char *name, char *value, struct error *error)
{
	struct replay_time *time = field;
	bool is_last = strcmp(name, "last") == 0;

	if (time->kind)
		return error_set(error, -EINVAL, "--%s: that end of the time range is given twice",
				 name);
	if (is_last ? time_text_read_length(value, time) : time_text_read(value, time))
		return 0;
	return error_set(error, -EINVAL, "--%s needs a time such as 5s or 1m30s%s, not \"%s\"",
			 name, is_last ? "" : ", -5s, 14:05, 2026-03-01T14:05:00Z or @UNIX_SECONDS",
			 value);
}

int replay_options_append(void *field, const char *name, char *value, struct error *error)
{
	struct setting_list *list = field;

	(void)name, (void)error;
	list->items = memory_resize(list->items, list->count + 1, sizeof(char *));
	list->items[list->count++] = value;
	return 0;
}

static int parse_pid(void *field, const char *name, char *value, struct error *error)
{
	if (value[strspn(value, "0123456789")] == '\0')
		return replay_options_append(field, name, value, error);
	return error_set(error, -EINVAL, "--pid needs a number, not \"%s\"; for a name, use --app",
			 value);
}

static int parse_tag(void *field, const char *name, char *value, struct error *error)
{
	struct setting_pairs *tags = field;
	size_t key_bytes = strcspn(value, "=");

	if (key_bytes == 0 || !value[key_bytes])
		return error_set(error, -EINVAL, "--%s needs KEY=VALUE, not \"%s\"", name, value);

	char *key = memory_copy_string(value);
	key[key_bytes] = '\0';
	tags->items = memory_resize(tags->items, tags->count + 1, sizeof *tags->items);
	tags->items[tags->count++] = (struct setting_pair){key, key + key_bytes + 1};
	return 0;
}

const struct command_option replay_filter_options[] = {
	{.name = "last",
	 .argument = "TIME",
	 .help = "Only the last TIME, such as 5s",
	 .field_off = FIELD(filter.from),
	 .parse = parse_time},
	{.name = "from",
	 .argument = "WHEN",
	 .help = "Only from a time after the start (90s), before the end (-5s), or of day (14:05, "
		 "2026-03-01T14:05Z, @UNIX_TIME)",
	 .field_off = FIELD(filter.from),
	 .parse = parse_time},
	{.name = "to",
	 .argument = "WHEN",
	 .help = "Only up to such a time",
	 .field_off = FIELD(filter.to),
	 .parse = parse_time},
	{.setting = "profile", .help = "Only these of " CHOICES(" and ")},
	{.name = "tag",
	 .argument = "KEY=VALUE",
	 .help = "Only samples with this tag; may be repeated",
	 .field_off = FIELD(filter.tags),
	 .parse = parse_tag},
	{.name = "app",
	 .argument = "NAME",
	 .help = "Only this application; may be repeated",
	 .field_off = FIELD(filter.apps),
	 .parse = replay_options_append},
	{.name = "pid",
	 .argument = "PID",
	 .help = "Only this process; may be repeated",
	 .field_off = FIELD(filter.pids),
	 .parse = parse_pid},
	{.name = "thread",
	 .argument = "ID|NAME",
	 .help = "Only this thread; may be repeated",
	 .field_off = FIELD(filter.threads),
	 .parse = replay_options_append},
	{0},
};

const struct command_option replay_delivery_options[] = {
	{.setting = "rules"},           {.setting = "rules-file"},
	{.setting = "interval"},        {.setting = "auth-user"},
	{.setting = "auth-password"},   {.setting = "auth-password-file"},
	{.setting = "auth-token"},      {.setting = "auth-token-file"},
	{.setting = "tenant"},          {.setting = "headers"},
	{.setting = "ca-file"},         {.setting = "proxy"},
	{.setting = "push-timeout"},    {.setting = "stop-timeout"},
	{.setting = "protocol"},        {.setting = "otlp-dialect"},
	{.setting = "otlp-path"},       {.setting = "label-names"},
	{.setting = "module-in-names"}, {.setting = "symbol-cache"},
	{.setting = "log-level"},       {0},
};

bool replay_options_complete(const struct command_line *line)
{
	struct replay_filter *filter = &((struct replay_options *)line->values)->filter;
	struct error error;

	if (settings_is_given(line->settings, SETTING_FIELD(profiles)))
		filter->omitted_types =
			TYPES_ALL & ~profile_types_recorded(line->settings->profiles);
	/* Times of day may be in any order: from 23:00 to 01:00 passes midnight. */
	if (filter->from.kind == filter->to.kind && filter->from.kind != REPLAY_TIME_OF_DAY &&
	    (filter->from.kind == REPLAY_TIME_BEFORE_END ? filter->from.ns < filter->to.ns
							 : filter->from.ns > filter->to.ns))
		return print_failure(false, "the time range ends before it starts");
	/* Every input stays open, since an exporter that rotates its captures may rename it. */
	file_raise_limit();
	if (command_load_offline_settings(line->settings, &error) < 0)
		return print_failure(false, "%s", error.text);
	log_set_level(line->settings->log_level);
	return true;
}
