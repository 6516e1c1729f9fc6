/* `ringprof diff`: loads two profiles, and shows how they differ. */
#include "exporter/base/file.h"
#include "exporter/base/memory.h"
#include "exporter/output/files/output.h"
#include "exporter/output/files/replace.h"
#include "exporter/output/page/page.h"
#include "exporter/replay/replay.h"
#include "exporter/sink/import_sink.h"
#include "exporter/source/files/inputs.h"
#include "exporter/source/pprof/pprof_file.h"
#include "exporter/source/pprof/pprof_source.h"
#include "shm/settings/output_format.h"
#include "shm/settings/text.h"
#include "tools/command/subcommands.h"
#include "tools/lib/change_table.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define DEFAULT_ROWS 15
#define FIELD(member) offsetof(struct diff_request, member)

struct diff_request {
	char **paths;     /* two */
	const char *type; /* or NULL */
	struct change_options options;
};

/* Returns false, after a message, if the file can't be read. */
static bool load_file(const struct settings *settings, char *path, const char *name,
		      struct diff_input *input)
{
	struct error error;

	if (replay_recognizes(path)) {
		struct replay_plan plan = {
			.settings = settings, .paths = &path, .path_count = 1, .keeps_run = true};
		struct publisher *publisher;

		if (replay_run(&plan, &publisher, &error) < 0)
			return print_failure(false, "%s", error.text);
		diff_input_init(input, publisher_take_run(publisher));
		return true;
	}

	struct rules *rules = rules_new(settings);
	struct import_sink import;

	*input = (struct diff_input){.profile = profile_new()};
	import_sink_init(&import, input, rules);

	int result = pprof_source_emit(path, input, ONLY_SINK(&import.sink), &error);
	if (result < 0)
		print_message("can't read %s: %s", name, error.text);
	import_sink_fini(&import);
	rules_free(rules);
	return result == 0;
}

static bool load(const struct settings *settings, char *path, struct diff_input *input)
{
	struct stat file;
	char copy_path[32];

	if (stat(path, &file) < 0 || !S_ISFIFO(file.st_mode))
		return load_file(settings, path, path, input);

	int fd = open(path, O_RDONLY | O_CLOEXEC);
	AUTO_CLOSE int copy = fd < 0 ? -errno : replay_copy_stream(fd, (size_t)PPROF_MAX_MIB << 20);
	if (copy < 0)
		return print_failure(false, "can't read %s: %s", path, strerror(-copy));
	snprintf(copy_path, sizeof copy_path, "/proc/self/fd/%d", copy);
	return load_file(settings, copy_path, path, input);
}

static void encode_page(const struct diff_request *request, const struct diff_input inputs[2],
			const struct type_choice *choice, struct buffer *page)
{
	char *const *paths = request->paths;
	bool names_differ = strcmp(basename(paths[0]), basename(paths[1])) != 0;
	AUTO_FREE struct page_column *columns = memory_zeroed(choice->count, sizeof *columns);
	struct page_difference difference = {
		.columns = columns,
		.column_count = choice->count,
		.opens_with = choice->chosen,
		.normalized = request->options.normalized,
	};

	for (size_t side = 0; side < 2; side++)
		difference.sides[side] = (struct page_side){
			inputs[side].profile, names_differ ? basename(paths[side]) : paths[side]};
	for (size_t i = 0; i < choice->count; i++) {
		const struct sample_type *const *types = choice->pairs[i].sides;

		columns[i] = (struct page_column){
			types[0]->title, types[0]->unit, {types[0]->values, types[1]->values}};
	}
	page_encode_difference(&difference, page);
}

static int report(const struct diff_request *request, const struct setting_list *outputs,
		  const struct diff_input inputs[2], const struct type_choice *choice)
{
	struct buffer page = {0};
	int status = EXIT_SUCCESS;

	if (outputs->count)
		encode_page(request, inputs, choice, &page);
	for (size_t i = 0; i < outputs->count; i++) {
		int result = replace_file(outputs->items[i], &page);

		if (result < 0) {
			print_message("can't write %s: %s", outputs->items[i], strerror(-result));
			status = EXIT_FAILURE;
		}
	}
	buffer_fini(&page);
	change_table_print(inputs, choice->pairs[choice->chosen], request->options);
	if (fflush(stdout) == 0)
		return status;
	return print_failure(EXIT_FAILURE, "can't write the table: %s", strerror(errno));
}

static int diff_main(const struct command_line *line)
{
	struct diff_request *request = line->values;
	const struct setting_list *outputs = &line->settings->outputs;
	struct diff_input inputs[2] = {0};
	struct type_choice choice = {0};
	int status = EXIT_FAILURE;
	struct error error;

	if (line->operand_count != 2)
		return print_failure(EXIT_USAGE,
				     "diff needs two files: ringprof diff BEFORE AFTER");
	for (size_t i = 0; i < outputs->count; i++)
		if (output_format_of(outputs->items[i]) != OUTPUT_PAGE)
			return print_failure(EXIT_USAGE, "diff writes only .html files, not %.300s",
					     outputs->items[i]);
	if (command_load_offline_settings(line->settings, &error) < 0)
		return print_failure(EXIT_USAGE, "%s", error.text);
	request->paths = line->operands;
	if (load(line->settings, request->paths[0], &inputs[0]) &&
	    load(line->settings, request->paths[1], &inputs[1]))
		status = type_choice_make(&choice, inputs, request->paths, request->type);
	if (status == EXIT_SUCCESS)
		status = report(request, outputs, inputs, &choice);
	free(choice.pairs);
	diff_input_fini(&inputs[0]);
	diff_input_fini(&inputs[1]);
	return status;
}

static int parse_rows(void *field, const char *name, char *value, struct error *error)
{
	char *end = value;

	if (text_is_digit(*value))
		*(size_t *)field = strtoul(value, &end, 10);
	return *end ? error_set(error, -EINVAL, "--%s needs a whole number", name) : 0;
}

static const struct command_option options[] = {
	{.setting = "output",
	 .argument = "FILE.html",
	 .help = "Also write a differential flame graph"},
	{.name = "type",
	 .argument = "TYPE",
	 .help = CHOICES(", ") ", or any sample type of the files; BEFORE,AFTER names one of each "
			       "(default: the files' own)",
	 .field_off = FIELD(type),
	 .needs = "a sample type, such as " CHOICES(" or "),
	 .list_choices = command_list_measures},
	{.name = "normalize",
	 .help = "Compare shares of each total, for runs of unequal size",
	 .field_off = FIELD(options.normalized)},
	{.name = "normalized", .field_off = FIELD(options.normalized)},
	{.name = "total",
	 .help = "Count a function with all that it calls",
	 .field_off = FIELD(options.by_total)},
	{.name = "top",
	 .argument = "ROWS",
	 .help = "How many rows each way (default: 15)",
	 .field_off = FIELD(options.max_rows),
	 .parse = parse_rows,
	 .needs = "a whole number"},
	{.setting = "rules", .help = "A stack rule for both sides; may be repeated"},
	{.setting = "rules-file", .help = "A file of such rules, one a line"},
	{.setting = "debug-path", .help = "Where to look for debug files, for captures and rings"},
	{0},
};

const struct command diff_subcommand = {
	.name = "diff",
	.summary = "Show what grew and shrank between two captures or pprof files",
	.usage = "[OPTION]... BEFORE AFTER",
	.description =
		"Shows which functions grew and shrank. Each file is a capture (.rcap), a ring,\n"
		"or a pprof profile from any tool.\n",
	.options = options,
	.max_operands = SIZE_MAX,
	.completes = "FILE",
	.values = &(struct diff_request){.options.max_rows = DEFAULT_ROWS},
	.run = diff_main,
};
