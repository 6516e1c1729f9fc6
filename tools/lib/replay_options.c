#include "tools/lib/replay_options.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "shm/settings/table.h"
#include "tools/lib/span_options.h"
#include "tools/lib/time_text.h"

#include <errno.h>
#include <string.h>

#define FIELD(member) offsetof(struct replay_options, member)

static int parse_time(void *field, const char *name, char *value, struct error *error)
{
	struct replay_time *time = field;
	bool is_last = strstr(name, "last");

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
	return error_set(error, -EINVAL, "--%s needs a number, not \"%s\"; for a name, use --app",
			 name, value);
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

static int parse_span(void *field, const char *name, char *value, struct error *error)
{
	int result = span_options_read_id(name, value, error);

	return result ? result : replay_options_append(field, name, value, error);
}

static int parse_span_rows(void *field, const char *name, char *value, struct error *error)
{
	*(size_t *)field = value[strspn(value, "0123456789")] ? 0 : strtoul(value, NULL, 10);
	return *(size_t *)field
		       ? 0
		       : error_set(error, -EINVAL, "--%s needs a whole number from 1 up", name);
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
	{.name = "span",
	 .argument = "ID",
	 .help = "Only this span, request or trace; may be repeated",
	 .field_off = FIELD(filter.span_ids),
	 .parse = parse_span,
	 .needs = "the id of a span or a trace"},
	{.name = "route",
	 .argument = "ROUTE",
	 .help = "Only spans with this route or name; may be repeated",
	 .field_off = FIELD(filter.routes),
	 .parse = replay_options_append},
	{.name = "slower-than",
	 .argument = "TIME",
	 .help = "Only spans that took at least TIME, such as 500ms",
	 .field_off = FIELD(filter.slower_ns),
	 .parse = span_options_parse_duration,
	 .needs = "a time such as 500ms"},
	{.name = "faster-than",
	 .argument = "TIME",
	 .help = "Only spans that took less",
	 .field_off = FIELD(filter.faster_ns),
	 .parse = span_options_parse_duration,
	 .needs = "a time such as 500ms"},
	{0},
};

#define SIDE_OPTION(prefix, side, option, member, parser)                                          \
	{                                                                                          \
		.name = prefix option, .argument = "VALUE", .parse = (parser),                     \
		.field_off = offsetof(struct replay_side_options, sides[side].member)              \
	}
#define SIDE_OPTIONS(option, member, parser)                                                       \
	SIDE_OPTION("before-", 0, option, member, parser),                                         \
		SIDE_OPTION("after-", 1, option, member, parser)

const struct command_option replay_side_filter_options[] = {
	SIDE_OPTIONS("last", from, parse_time),
	SIDE_OPTIONS("from", from, parse_time),
	SIDE_OPTIONS("to", to, parse_time),
	SIDE_OPTIONS("tag", tags, parse_tag),
	SIDE_OPTIONS("app", apps, replay_options_append),
	SIDE_OPTIONS("pid", pids, parse_pid),
	SIDE_OPTIONS("thread", threads, replay_options_append),
	SIDE_OPTIONS("span", span_ids, parse_span),
	SIDE_OPTIONS("route", routes, replay_options_append),
	SIDE_OPTIONS("slower-than", slower_ns, span_options_parse_duration),
	SIDE_OPTIONS("faster-than", faster_ns, span_options_parse_duration),
	{0},
};

const struct command_option replay_span_list_options[] = {
	{.name = "spans",
	 .help = "List the slowest spans and requests",
	 .field_off = FIELD(lists_spans)},
	{.name = "top",
	 .argument = "ROWS",
	 .help = "How many of them (default: 20)",
	 .field_off = FIELD(span_rows),
	 .parse = parse_span_rows,
	 .needs = "a whole number"},
	{.name = "json", .help = "List them as JSON", .field_off = FIELD(json)},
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

static bool check_filter(const struct replay_filter *filter)
{
	/* Times of day may be in any order: from 23:00 to 01:00 passes midnight. */
	if (filter->from.kind == filter->to.kind && filter->from.kind != REPLAY_TIME_OF_DAY &&
	    (filter->from.kind == REPLAY_TIME_BEFORE_END ? filter->from.ns < filter->to.ns
							 : filter->from.ns > filter->to.ns))
		return print_failure(false, "the time range ends before it starts");
	if (filter->faster_ns && filter->faster_ns <= filter->slower_ns)
		return print_failure(false,
				     "no span can meet both --slower-than and --faster-than");
	return true;
}

bool replay_options_has_filter(const struct replay_filter *filter)
{
	return filter->from.kind || filter->to.kind || filter->tags.count || filter->apps.count ||
	       filter->pids.count || filter->threads.count || filter_chooses_spans(filter);
}

static void inherit_list(struct setting_list *own, const struct setting_list *shared)
{
	if (own->count == 0)
		*own = *shared;
}

static void inherit_filter(struct replay_filter *own, const struct replay_filter *shared)
{
	own->from = own->from.kind ? own->from : shared->from;
	own->to = own->to.kind ? own->to : shared->to;
	own->omitted_types = shared->omitted_types;
	own->slower_ns = own->slower_ns ? own->slower_ns : shared->slower_ns;
	own->faster_ns = own->faster_ns ? own->faster_ns : shared->faster_ns;
	inherit_list(&own->apps, &shared->apps);
	inherit_list(&own->pids, &shared->pids);
	inherit_list(&own->threads, &shared->threads);
	inherit_list(&own->span_ids, &shared->span_ids);
	inherit_list(&own->routes, &shared->routes);
	for (size_t i = 0; i < shared->tags.count; i++) {
		own->tags.items = memory_resize(own->tags.items, own->tags.count + 1,
						sizeof *own->tags.items);
		own->tags.items[own->tags.count++] = shared->tags.items[i];
	}
}

bool replay_options_complete_sides(struct replay_side_options *options)
{
	for (size_t side = 0; side < 2; side++)
		inherit_filter(&options->sides[side], &options->both.filter);
	return check_filter(&options->sides[0]) && check_filter(&options->sides[1]);
}

bool replay_options_complete(const struct command_line *line)
{
	struct replay_filter *filter = &((struct replay_options *)line->values)->filter;
	struct error error;

	if (settings_is_given(line->settings, SETTING_FIELD(profiles)))
		filter->omitted_types =
			TYPES_ALL & ~profile_types_recorded(line->settings->profiles);
	if (!check_filter(filter))
		return false;
	/* Every input stays open, since an exporter that rotates its captures may rename it. */
	file_raise_limit();
	if (command_load_offline_settings(line->settings, &error) < 0)
		return print_failure(false, "%s", error.text);
	log_set_level(line->settings->log_level);
	return true;
}

bool replay_options_check_span_list(const struct replay_options *options)
{
	if (options->lists_spans || (!options->json && !options->span_rows))
		return true;
	return print_failure(false, "--%s goes with --spans", options->json ? "json" : "top");
}
