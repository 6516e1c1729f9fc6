/* `ringprof diff`: its command line, and loading the two sides. */
#include "exporter/files/output.h"
#include "exporter/files/replace.h"
#include "exporter/page/page.h"
#include "exporter/replay/replay.h"
#include "shm/settings/flags.h"
#include "shm/settings/output_format.h"
#include "shm/settings/text.h"
#include "tools/command/command.h"
#include "tools/command/diff/change_table.h"
#include "tools/command/diff/pprof_file.h"
#include "tools/command/diff/pprof_import.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_ROWS 15

static const char usage[] =
	"Usage: ringprof diff [OPTION]... BEFORE AFTER\n"
	"Shows which functions grew and shrank. Each file is a capture (.rcap), a ring,\n"
	"or a pprof profile of CPU time, wall time or memory from any tool.\n"
	"\n"
	"Options:\n"
	"  -o, --output FILE.html     Also write a differential flame graph\n"
	"  --type TYPE                cpu, wall, inuse_space, inuse_objects, alloc_space or\n"
	"                             alloc_objects (default: the first that both files have)\n"
	"  --normalize                Compare shares of each total, for runs of unequal size\n"
	"  --total                    Count a function with all that it calls\n"
	"  --top ROWS                 How many rows each way (default: 15)\n"
	"  --rule RULE, --rules-file FILE\n"
	"                             Stack rules for both sides\n"
	"  --debug-path FOLDERS       Where to look for debug files, for captures and rings\n";

struct request {
	char *paths[2];
	size_t path_count;
	struct change_options options;
	bool help;
};

static bool is_flag(const char *word, const char *name)
{
	return text_matches(word, strcspn(word, "="), name);
}

/* Returns how many arguments it used, or -errno. */
static int take_flag(char **argv, struct request *request, struct settings *settings,
		     struct settings_error *error)
{
	const char *joined = strchr(*argv, '=');
	const char *value = joined ? joined + 1 : argv[1];

	if (is_flag(*argv, "--type")) {
		request->options.measure = measure_named(value ? value : "");
		if (!request->options.measure)
			return settings_fail(error, -EINVAL, "--type needs " MEASURE_NAMES);
		return joined ? 1 : 2;
	}
	if (is_flag(*argv, "--top")) {
		char *end = NULL;

		if (value && text_is_digit(*value))
			request->options.max_rows = strtoul(value, &end, 10);
		if (!end || *end)
			return settings_fail(error, -EINVAL, "--top needs a whole number");
		return joined ? 1 : 2;
	}
	if (text_is_word(*argv, "--normalize") || text_is_word(*argv, "--normalized"))
		request->options.normalized = true;
	else if (text_is_word(*argv, "--total"))
		request->options.by_total = true;
	else if (strcmp(*argv, "--help") == 0 || strcmp(*argv, "-h") == 0)
		request->help = true;
	else
		return settings_take_flag(settings,
					  (*argv)[1] == 'o' || is_flag(*argv, "--output") ||
							  is_flag(*argv, "--rule") ||
							  is_flag(*argv, "--rules-file") ||
							  is_flag(*argv, "--debug-path")
						  ? SCOPE_EXPORTER
						  : 0,
					  argv, error);
	return 1;
}

static int read_request(char **argv, struct request *request, struct settings *settings,
			struct settings_error *error)
{
	bool takes_flags = true;

	for (int used = 1; *argv; argv += used, used = 1) {
		if (takes_flags && strcmp(*argv, "--") == 0)
			takes_flags = false;
		else if (takes_flags && **argv == '-')
			used = take_flag(argv, request, settings, error);
		else if (request->path_count++ < 2)
			request->paths[request->path_count - 1] = *argv;
		if (used < 0)
			return used;
	}
	if (request->help)
		return 0;
	if (request->path_count != 2)
		return settings_fail(error, -EINVAL,
				     "diff needs two files: ringprof diff BEFORE AFTER");
	for (size_t i = 0; i < settings->outputs.count; i++)
		if (output_format_of(settings->outputs.items[i]) != OUTPUT_PAGE)
			return settings_fail(error, -EINVAL,
					     "diff writes only .html files, not %.300s",
					     settings->outputs.items[i]);

	/* RINGPROF_OUTPUT names the files of a run, which are not ours to replace. */
	unsetenv("RINGPROF_OUTPUT");
	return settings_load_environment(settings, SCOPE_EXPORTER, error);
}

static struct profile *load_file(const struct settings *settings, char *path, const char *name)
{
	struct profile *profile = NULL;
	struct settings_error error;

	if (replay_recognizes(path)) {
		if (replay_to_profile(settings, &path, 1, NULL, &profile, &error) == 0)
			return profile;
		say("%s", error.text);
		return NULL;
	}
	struct rules *rules = rules_new(settings);
	if (pprof_import(path, rules, &profile, &error) < 0)
		say("can't read %s: %s", name, error.text);
	rules_free(rules);
	return profile;
}

static struct profile *load(const struct settings *settings, char *path)
{
	struct stat file;
	char copy_path[32];

	if (stat(path, &file) < 0 || !S_ISFIFO(file.st_mode))
		return load_file(settings, path, path);

	int fd = open(path, O_RDONLY | O_CLOEXEC);
	int copy = fd < 0 ? -errno : replay_copy_stream(fd, (size_t)PPROF_MAX_MIB << 20);
	if (copy < 0) {
		say("can't read %s: %s", path, strerror(-copy));
		return NULL;
	}
	snprintf(copy_path, sizeof copy_path, "/proc/self/fd/%d", copy);

	struct profile *profile = load_file(settings, copy_path, path);
	close(copy);
	return profile;
}

/* False, having said why, when a side lacks it. */
static bool choose_measure(struct request *request, const struct profile *before,
			   const struct profile *after)
{
	unsigned types[] = {profile_types(before), profile_types(after)};
	unsigned shared = types[0] & types[1];

	if (!request->options.measure)
		request->options.measure = measure_first(shared ? shared : types[0]);

	const struct measure *measure = request->options.measure;
	if (shared & TYPE_BIT(measure->type))
		return true;

	size_t side = (types[0] & TYPE_BIT(measure->type)) != 0;
	say("can't compare %s: %s has none; it holds %s", measure->name, request->paths[side],
	    measure_first(types[side])->name);
	return false;
}

static int report(const struct request *request, const struct setting_list *outputs,
		  const struct profile *before, const struct profile *after)
{
	char *const *paths = request->paths;
	bool names_differ = strcmp(basename(paths[0]), basename(paths[1])) != 0;
	struct buffer page = {0};
	int status = EXIT_SUCCESS;

	if (outputs->count)
		page_encode_difference(
			(struct page_side){before, names_differ ? basename(paths[0]) : paths[0]},
			(struct page_side){after, names_differ ? basename(paths[1]) : paths[1]},
			request->options.measure, request->options.normalized, &page);
	for (size_t i = 0; i < outputs->count; i++) {
		int result = replace_file(outputs->items[i], &page);

		if (result < 0) {
			say("can't write %s: %s", outputs->items[i], strerror(-result));
			status = EXIT_FAILURE;
		}
	}
	buffer_fini(&page);
	change_table_print(stdout, before, after, request->options);
	if (fflush(stdout) == 0)
		return status;
	say("can't write the table: %s", strerror(errno));
	return EXIT_FAILURE;
}

int diff_main(char **argv)
{
	struct request request = {.options.max_rows = DEFAULT_ROWS};
	struct settings_error error;
	struct settings settings;
	int status = EXIT_SUCCESS;

	settings_init(&settings);
	if (read_request(argv, &request, &settings, &error) < 0) {
		say("%s", error.text);
		status = EXIT_USAGE;
	} else if (request.help) {
		fputs(usage, stdout);
	} else if (request.path_count == 2) {
		struct profile *before = load(&settings, request.paths[0]);
		struct profile *after = before ? load(&settings, request.paths[1]) : NULL;

		status = after && choose_measure(&request, before, after)
				 ? report(&request, &settings.outputs, before, after)
				 : EXIT_FAILURE;
		profile_free(before);
		profile_free(after);
	}
	settings_fini(&settings);
	return status;
}
