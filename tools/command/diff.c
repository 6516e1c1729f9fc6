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
#include "tools/lib/replay_options.h"
#include "tools/lib/slowest_requests.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define DEFAULT_ROWS 15
#define FIELD(member) offsetof(struct diff_request, member)

struct diff_request {
	struct replay_side_options filters;
	struct slowest_share share;
	const char *type; /* or NULL */
	struct change_options options;
	char *names[2]; /* of the two sides, for messages and the page */
};

/* A file that can be read more than once. */
struct input_file {
	const char *name;
	char *path;
	int copy_fd; /* of a pipe's bytes, or -1 */
	char copy_path[32];
};

/* These return false after a message. */
static bool open_input(struct input_file *input, char *path)
{
	struct stat file;

	input->name = input->path = path;
	if (stat(path, &file) < 0 || !S_ISFIFO(file.st_mode))
		return true;

	int fd = open(path, O_RDONLY | O_CLOEXEC);
	input->copy_fd = fd < 0 ? -errno : replay_copy_stream(fd, (size_t)PPROF_MAX_MIB << 20);
	if (input->copy_fd < 0)
		return print_failure(false, "can't read %s: %s", path, strerror(-input->copy_fd));
	snprintf(input->copy_path, sizeof input->copy_path, "/proc/self/fd/%d", input->copy_fd);
	input->path = input->copy_path;
	return true;
}

static bool load_recording(const struct settings *settings, const struct input_file *file,
			   const struct replay_filter *filter, struct diff_input *input)
{
	struct replay_plan plan = {.settings = settings,
				   .paths = &file->path,
				   .path_count = 1,
				   .filter = *filter,
				   .keeps_run = true};
	struct publisher *publisher;
	struct error error;

	if (replay_run(&plan, &publisher, &error) < 0)
		return print_failure(false, "%s", error.text);
	diff_input_init(input, publisher_take_run(publisher));
	return true;
}

static bool load(const struct settings *settings, const struct input_file *file,
		 const struct replay_filter *filter, struct diff_input *input)
{
	struct error error;

	if (replay_recognizes(file->path))
		return load_recording(settings, file, filter, input);

	struct rules *rules = rules_new(settings);
	struct import_sink import;

	*input = (struct diff_input){.profile = profile_new()};
	import_sink_init(&import, input, rules);

	int result = pprof_source_emit(file->path, input, ONLY_SINK(&import.sink), &error);
	import_sink_fini(&import);
	rules_free(rules);
	if (result < 0)
		return print_failure(false, "can't read %s: %s", file->name, error.text);
	if (replay_options_has_filter(filter) || filter->omitted_types)
		return print_failure(
			false,
			"filters are for captures and rings, and %s is a pprof file; to "
			"filter one side, put --before- or --after- in front",
			file->name);
	return true;
}

/* Says why the table does not show where the slowest requests waited. `average` is for one. */
static void explain_waiting(const struct request_group *slowest, const struct diff_input *average)
{
	if (slowest->waiting_ns <= slowest->duration_ns / 2)
		return;
	if (!slowest->records_wall) {
		print_message("the slowest requests mostly waited; to see where, record with "
			      "--profile cpu,wall");
		return;
	}
	for (size_t i = 0; i < average->type_count; i++)
		if (strcmp(average->types[i].name, measure_weight(PROFILE_WALL)->name) == 0 &&
		    average->types[i].total * slowest->count < slowest->duration_ns / 2)
			print_message(
				"the slowest requests were mostly suspended, on no thread, so "
				"that time has no stacks");
}

/* The slowest requests are few and the usual ones many, so each side is an average. */
static bool load_requests(struct diff_request *request, const struct settings *settings,
			  const struct input_file *file, struct diff_input inputs[2])
{
	struct replay_plan plan = {.settings = settings,
				   .paths = &file->path,
				   .path_count = 1,
				   .filter = request->filters.both.filter};
	struct request_groups groups;
	bool is_loaded = request_groups_find(&groups, &plan, request->share) &&
			 load_recording(settings, file, &groups.usual.filter, &inputs[0]) &&
			 load_recording(settings, file, &groups.slowest.filter, &inputs[1]);

	if (is_loaded) {
		bool has_wall = profile_types(inputs[1].profile) & TYPE_BIT(PROFILE_WALL);

		diff_input_scale(&inputs[0], 1 / groups.usual.count);
		diff_input_scale(&inputs[1], 1 / groups.slowest.count);
		if (!request->type && has_wall)
			request->type = measure_weight(PROFILE_WALL)->name;
		explain_waiting(&groups.slowest, &inputs[1]);
		request_groups_print(&groups);
	}
	request_groups_fini(&groups);
	return is_loaded;
}

static void encode_page(const struct diff_request *request, const struct diff_input inputs[2],
			const struct type_choice *choice, struct buffer *page)
{
	char *const *paths = request->names;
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

static bool has_side_filters(const struct diff_request *request)
{
	return replay_options_has_filter(&request->filters.sides[0]) ||
	       replay_options_has_filter(&request->filters.sides[1]);
}

static bool has_share(const struct diff_request *request)
{
	return request->share.count || request->share.percent > 0;
}

static bool check_usage(const struct command_line *line, bool compares_requests)
{
	const struct diff_request *request = line->values;
	const struct replay_filter *filter = &request->filters.both.filter;
	const struct setting_list *outputs = &line->settings->outputs;

	if (line->operand_count == 0 || line->operand_count > 2 ||
	    (compares_requests && !has_share(request) && !filter->routes.count &&
	     !filter->slower_ns))
		return print_failure(
			false, "diff needs two files: ringprof diff BEFORE AFTER%s",
			line->operand_count == 1
				? ". With one, --route or --slowest compares its requests"
				: "");
	if (has_share(request) && !compares_requests)
		return print_failure(false,
				     "--slowest compares the requests of one file, and takes "
				     "no filter for one side");
	if (has_share(request) && filter->slower_ns)
		return print_failure(false,
				     "--slowest and --slower-than both say which requests are "
				     "the slowest; give one");
	for (size_t i = 0; i < outputs->count; i++)
		if (output_format_of(outputs->items[i]) != OUTPUT_PAGE)
			return print_failure(false, "diff writes only .html files, not %.300s",
					     outputs->items[i]);
	return true;
}

static bool load_sides(const struct command_line *line, bool compares_requests,
		       struct diff_input inputs[2])
{
	struct diff_request *request = line->values;
	const struct replay_filter *filters = request->filters.sides;
	struct input_file files[2] = {{.copy_fd = -1}, {.copy_fd = -1}};
	size_t last = line->operand_count - 1;
	bool is_loaded = open_input(&files[0], line->operands[0]);

	request->names[0] = last ? line->operands[0] : compares_requests ? "usual" : "before";
	request->names[1] = last ? line->operands[1] : compares_requests ? "slowest" : "after";
	if (compares_requests)
		is_loaded = is_loaded && load_requests(request, line->settings, &files[0], inputs);
	else
		is_loaded = is_loaded && load(line->settings, &files[0], &filters[0], &inputs[0]) &&
			    (!last || open_input(&files[1], line->operands[1])) &&
			    load(line->settings, &files[last], &filters[1], &inputs[1]);
	file_close(&files[0].copy_fd);
	file_close(&files[1].copy_fd);
	return is_loaded;
}

static int diff_main(const struct command_line *line)
{
	struct diff_request *request = line->values;
	bool compares_requests = line->operand_count == 1 && !has_side_filters(request);
	struct diff_input inputs[2] = {0};
	struct type_choice choice = {0};
	int status = EXIT_FAILURE;

	if (!check_usage(line, compares_requests) || !replay_options_complete(line) ||
	    !replay_options_complete_sides(&request->filters))
		return EXIT_USAGE;

	char *paths[] = {line->operands[0], line->operands[line->operand_count - 1]};
	if (load_sides(line, compares_requests, inputs))
		status = type_choice_make(&choice, inputs, paths, request->type);
	if (status == EXIT_SUCCESS)
		status = report(request, &line->settings->outputs, inputs, &choice);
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
	{.name = "slowest",
	 .argument = "N|N%",
	 .help = "With one file: how many requests count as the slowest (default: 1%)",
	 .field_off = FIELD(share),
	 .parse = slowest_share_parse,
	 .needs = "a number of requests, such as 10, or a share, such as 1%"},
	{.shared = replay_filter_options},
	{.shared = replay_side_filter_options},
	{.setting = "rules", .help = "A stack rule for both sides; may be repeated"},
	{.setting = "rules-file", .help = "A file of such rules, one a line"},
	{.setting = "debug-path", .help = "Where to look for debug files, for captures and rings"},
	{0},
};

const struct command diff_subcommand = {
	.name = "diff",
	.summary = "Show what grew and shrank between two captures or pprof files",
	.usage = "[OPTION]... BEFORE [AFTER]",
	.description =
		"Shows which functions grew and shrank. Each file is a capture (.rcap), a ring,\n"
		"or a pprof profile from any tool. With one capture, it compares the slowest\n"
		"requests of a route with its usual ones, or else two filters.\n"
		"\n"
		"  ringprof diff old.rcap new.rcap\n"
		"  ringprof diff run.rcap --route /checkout\n"
		"  ringprof diff run.rcap --before-to 14:05 --after-from 14:05\n",
	.options = options,
	.epilogue = "A filter applies to both sides. With --before- or --after- in front, as in\n"
		    "--after-tag or --before-slower-than, it applies to that side only.\n",
	.max_operands = SIZE_MAX,
	.completes = "FILE",
	.values = &(struct diff_request){.options.max_rows = DEFAULT_ROWS},
	.run = diff_main,
};
