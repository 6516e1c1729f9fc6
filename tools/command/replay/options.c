#include "tools/command/replay/options.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "shm/settings/flags.h"
#include "shm/settings/table.h"
#include "shm/settings/text.h"
#include "tools/command/command.h"
#include "tools/lib/time_text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static int read_time(const char *flag, const char *text, struct replay_time *time)
{
	bool is_last = strcmp(flag, "--last") == 0;

	if (is_last ? time_text_read_length(text, time) : time_text_read(text, time))
		return 0;
	print_message("%s needs a time such as 5s or 1m30s%s, not \"%s\"", flag,
		      is_last ? "" : ", -5s, 14:05, 2026-03-01T14:05:00Z or @UNIX_SECONDS", text);
	return -EINVAL;
}

static int add_word(struct setting_list *list, char *word)
{
	list->items = memory_resize(list->items, list->count + 1, sizeof(char *));
	list->items[list->count++] = word;
	return 0;
}

static int add_pid(struct setting_list *list, char *word)
{
	if (word[strspn(word, "0123456789")] == '\0')
		return add_word(list, word);
	print_message("--pid needs a number, not \"%s\"; for a name, use --app", word);
	return -EINVAL;
}

static int add_tag(struct setting_pairs *tags, const char *text)
{
	char *key = memory_copy_string(text);
	char *sign = strchr(key, '=');

	if (!sign || sign == key) {
		print_message("--tag needs KEY=VALUE, not \"%s\"", text);
		free(key);
		return -EINVAL;
	}
	*sign = '\0';
	tags->items = memory_resize(tags->items, tags->count + 1, sizeof *tags->items);
	tags->items[tags->count++] = (struct setting_pair){key, sign + 1};
	return 0;
}

static int take_value(struct replay_options *options, const char *flag, char *value)
{
	struct replay_filter *filter = &options->filter;

	if (strcmp(flag, "--dir") == 0)
		return add_word(&options->folders, value);
	if (strcmp(flag, "--tag") == 0)
		return add_tag(&filter->tags, value);
	if (strcmp(flag, "--thread") == 0)
		return add_word(&filter->threads, value);
	if (strcmp(flag, "--app") == 0)
		return add_word(&filter->apps, value);
	if (strcmp(flag, "--pid") == 0)
		return add_pid(&filter->pids, value);

	struct replay_time *time = strcmp(flag, "--to") == 0 ? &filter->to : &filter->from;
	if (time->kind) {
		print_message("%s: that end of the time range is given twice", flag);
		return -EINVAL;
	}
	return read_time(flag, value, time);
}

static bool is_among(const char *flag, size_t name_bytes, const char *const *names)
{
	while (*names && !text_matches(flag, name_bytes, *names))
		names++;
	return *names;
}

/* Where to look for the setting. Nowhere, for one that would have no effect. */
static unsigned scope_of(const char *flag, size_t name_bytes, unsigned sets)
{
	static const char *const for_all[] = {"--debug-path", "--symbol-cache", "--log-level",
					      NULL};
	static const char *const for_running[] = {"--spool",
						  "--spool-max",
						  "--spool-max-age",
						  "--capture-size",
						  "--capture-files",
						  "--post-mortem",
						  "--post-mortem-files",
						  "--listen",
						  "--log-file",
						  NULL};

	if (!(sets & OPTIONS_FILTER))
		return is_among(flag, name_bytes, for_all) ? SCOPE_EXPORTER : 0;
	if (text_matches(flag, name_bytes, "--profile"))
		return SCOPE_HOST;
	return is_among(flag, name_bytes, for_running) ? 0 : SCOPE_EXPORTER;
}

/* Returns how many arguments it used, or -errno after saying why. */
static int take_flag(struct replay_options *options, char **argv, unsigned sets)
{
	static const char *const valued[] = {"--dir", "--last", "--from", "--to",
					     "--tag", "--app",  "--pid",  "--thread"};
	size_t name_bytes = strcspn(*argv, "=");
	bool joined = (*argv)[name_bytes] == '=';
	struct error error;

	for (size_t i = 0; i < sizeof valued / sizeof *valued; i++) {
		if (!(sets & (i ? OPTIONS_FILTER : OPTIONS_DIR)) ||
		    strlen(valued[i]) != name_bytes || strncmp(*argv, valued[i], name_bytes) != 0)
			continue;

		char *value = joined ? *argv + name_bytes + 1 : argv[1];
		if (!value || !*value) {
			print_message("%s needs a value", valued[i]);
			return -EINVAL;
		}
		return take_value(options, valued[i], value) < 0 ? -EINVAL : 2 - joined;
	}
	if (sets & OPTIONS_FILTER && strcmp(*argv, "--shift-to-now") == 0)
		return options->shift_to_now = true;
	if (sets & OPTIONS_JSON && strcmp(*argv, "--json") == 0)
		return options->json = true;
	if (strcmp(*argv, "-q") == 0 || strcmp(*argv, "--quiet") == 0)
		return options->settings.quiet = true;

	unsigned scope = scope_of(*argv, name_bytes, sets);
	int used = settings_take_flag(&options->settings, scope, argv, &error);
	if (used < 0)
		print_message("%s", error.text);
	if (scope == SCOPE_HOST)
		options->filter.omitted_types =
			TYPES_ALL & ~profile_types_recorded(options->settings.profiles);
	return used;
}

/* A variable that is meant for live profiles must not send a recording anywhere, or overwrite one.
 */
static int load_environment(struct settings *settings)
{
	struct error error;

	unsetenv("RINGPROF_OUTPUT");
	/* Then no variable fills it in, neither ours nor Pyroscope's nor OpenTelemetry's. */
	settings_mark_given(settings, offsetof(struct settings, server));

	int result = settings_load_environment(settings, SCOPE_EXPORTER, &error);
	if (result < 0)
		print_message("%s", error.text);
	log_set_level(settings->log_level);
	return result;
}

int replay_options_read(struct replay_options *options, char **argv, unsigned sets,
			const char *usage)
{
	const struct replay_filter *filter = &options->filter;
	struct rlimit descriptors;
	bool has_flags = true;

	*options = (struct replay_options){0};
	settings_init(&options->settings);
	for (int used; *argv; argv += used) {
		used = 1;
		if (!has_flags || (*argv)[0] != '-' || !(*argv)[1]) {
			add_word(&options->words, *argv);
		} else if (strcmp(*argv, "--") == 0) {
			has_flags = false;
		} else if (strcmp(*argv, "--help") == 0 || strcmp(*argv, "-h") == 0) {
			fputs(usage, stdout);
			return EXIT_SUCCESS;
		} else if ((used = take_flag(options, argv, sets)) < 0) {
			return EXIT_USAGE;
		}
	}
	/* From one time of day to an earlier one passes midnight. */
	if (filter->from.kind == filter->to.kind && filter->from.kind != REPLAY_TIME_OF_DAY &&
	    (filter->from.kind == REPLAY_TIME_BEFORE_END ? filter->from.ns < filter->to.ns
							 : filter->from.ns > filter->to.ns)) {
		print_message("the time range ends before it starts");
		return EXIT_USAGE;
	}
	/* Every file stays open, since rotation may rename it meanwhile. */
	if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
		descriptors.rlim_cur = descriptors.rlim_max;
		setrlimit(RLIMIT_NOFILE, &descriptors);
	}
	return load_environment(&options->settings) < 0 ? EXIT_USAGE : -1;
}

void replay_options_fini(struct replay_options *options)
{
	for (size_t i = 0; i < options->filter.tags.count; i++)
		free(options->filter.tags.items[i].key);
	free(options->filter.tags.items);
	free(options->filter.apps.items);
	free(options->filter.pids.items);
	free(options->filter.threads.items);
	free(options->words.items);
	free(options->folders.items);
	settings_fini(&options->settings);
}
