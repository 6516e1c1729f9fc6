/* `ringprof inspect`: prints what a capture or a ring holds. */
#include "exporter/output/formats/json_text.h"
#include "exporter/replay/contents.h"
#include "tools/command/subcommands.h"
#include "tools/lib/replay_options.h"

#include <stdlib.h>
#include <time.h>

static double seconds_at(const json_t *object, const char *key)
{
	return json_number_at(object, key) / 1e9;
}

static struct amount_text bytes_at(const json_t *object, const char *key)
{
	return measure_format(measure_weight(PROFILE_ALLOC), json_number_at(object, key));
}

static bool is_known(const json_t *amounts)
{
	return json_is_number(json_object_get(amounts, "bytes"));
}

/* For the types other than CPU time. `amounts` is NULL if the file has none of this type. */
static void print_type(const struct profile_type_info *info, const json_t *amounts)
{
	char heading[32];

	if (!amounts)
		return;
	snprintf(heading, sizeof heading, "%s:", info->label);
	printf("%-12s", heading);
	if (!info->weighs_bytes)
		printf("%.3f s in %.0f samples; %.3f s of it lost\n", seconds_at(amounts, "ns"),
		       json_number_at(amounts, "samples"), seconds_at(amounts, "lost_ns"));
	else if (is_known(amounts))
		printf("%s in %.0f objects; %s of it lost\n", bytes_at(amounts, "bytes").text,
		       json_number_at(amounts, "objects"), bytes_at(amounts, "lost_bytes").text);
	else
		puts("unknown; the live heap had not been read yet");
}

static void print_summary(const json_t *file)
{
	time_t start = (time_t)seconds_at(file, "start_ns");
	char stamp[32] = "";
	struct tm utc;

	print_text("", json_text_at(file, "path"), "");
	printf(": %s, version %.0f\n", json_text_at(file, "kind"), json_number_at(file, "version"));
	if (start && gmtime_r(&start, &utc) && strftime(stamp, sizeof stamp, "%FT%TZ", &utc))
		printf("Time:       %.3f s from %s\n",
		       seconds_at(file, "end_ns") - seconds_at(file, "start_ns"), stamp);
	printf("Samples:    %.0f, in %.3f s of CPU time\n", json_number_at(file, "samples"),
	       seconds_at(file, "cpu_ns"));
	printf("Lost:       %.0f samples, %.3f s\n", json_number_at(file, "lost_samples"),
	       seconds_at(file, "lost_ns"));
	printf("Unsampled:  %.3f s\n", seconds_at(file, "unsampled_ns"));
	for (enum profile_type type = PROFILE_CPU + 1; type < PROFILE_TYPE_COUNT; type++)
		print_type(&profile_type_table[type],
			   json_object_get(file, profile_type_table[type].name));

	const json_t *spans = json_object_get(file, "spans");
	if (spans)
		printf("Spans:      %.0f recorded, %.0f of them still open; %.0f thinned out, %.0f "
		       "lost\n",
		       json_number_at(spans, "recorded"), json_number_at(spans, "open"),
		       json_number_at(spans, "thinned"), json_number_at(spans, "lost"));

	bool cut_short = json_is_true(json_object_get(file, "cut_short"));
	if (cut_short || json_number_at(file, "damaged_bytes") ||
	    json_number_at(file, "damaged_samples"))
		printf("Damage:     %.0f bytes, at least %.0f samples%s\n",
		       json_number_at(file, "damaged_bytes"),
		       json_number_at(file, "damaged_samples"), cut_short ? "; cut short" : "");
}

static void print_processes(const json_t *file)
{
	const json_t *processes = json_object_get(file, "processes");
	bool has_heap = json_object_get(file, "alloc");

	printf("\n%8s %9s %10s %9s  %-10s%s APP\n", "PID", "SAMPLES", "CPU", "LOST", "ENDING",
	       has_heap ? " ALLOCATED    IN USE " : "");
	for (size_t i = 0; i < json_array_size(processes); i++) {
		const json_t *process = json_array_get(processes, i);
		const char *word = json_text_at(process, "ending");
		char ending[32];

		if (json_object_get(process, "exit_status"))
			snprintf(ending, sizeof ending, "exit %.0f",
				 json_number_at(process, "exit_status"));
		else
			snprintf(ending, sizeof ending, "%s", *word ? word : "-");
		printf("%8.0f %9.0f %8.3f s %9.0f  %-10s", json_number_at(process, "pid"),
		       json_number_at(process, "samples"), seconds_at(process, "cpu_ns"),
		       json_number_at(process, "lost_samples"), ending);
		if (has_heap)
			printf(" %9s %9s ",
			       bytes_at(json_object_get(process, "alloc"), "bytes").text,
			       is_known(json_object_get(process, "inuse"))
				       ? bytes_at(json_object_get(process, "inuse"), "bytes").text
				       : "-");
		print_text(" ", json_text_at(process, "app"), "");
		putchar('\n');
	}
}

static void print_modules(const json_t *modules)
{
	printf("\n%9s %8s %8s  %-10s %-12s MODULE\n", "ADDRESSES", "NAMED", "IN FILE", "BINARY",
	       "BUILD ID");
	for (size_t i = 0; i < json_array_size(modules); i++) {
		const json_t *module = json_array_get(modules, i);
		const char *build_id = json_text_at(module, "build_id");

		printf("%9.0f %8.0f %8.0f  %-10s %-12.12s", json_number_at(module, "addresses"),
		       json_number_at(module, "named"), json_number_at(module, "named_in_file"),
		       json_text_at(module, "binary"), *build_id ? build_id : "-");
		print_text(" ", json_text_at(module, "path"), "");
		putchar('\n');
	}
}

static void print_tags(json_t *tags)
{
	const char *key;
	json_t *tag;

	puts("\nTags:");
	json_object_foreach(tags, key, tag)
	{
		const json_t *values = json_object_get(tag, "values");

		print_text("  ", key, "");
		for (size_t i = 0; i < json_array_size(values); i++)
			print_text(i ? ", " : " = ", json_string_value(json_array_get(values, i)),
				   "");
		puts(json_is_true(json_object_get(tag, "more")) ? ", and more" : "");
	}
}

static int inspect_main(const struct command_line *line)
{
	const struct replay_options *options = line->values;
	int status = EXIT_SUCCESS;

	if (!replay_options_complete(line))
		return EXIT_USAGE;
	if (line->operand_count == 0)
		return print_failure(
			EXIT_USAGE,
			"inspect needs a capture or a ring: ringprof inspect FILE... [--json]");
	for (size_t i = 0; i < line->operand_count; i++) {
		struct error error;
		json_auto_t *file = NULL;

		if (contents_read(line->settings, line->operands[i], &file, &error) < 0) {
			print_message("%s", error.text);
			status = EXIT_FAILURE;
		} else if (options->json) {
			print_json(file);
		} else {
			fputs(i ? "\n" : "", stdout);
			print_summary(file);
			print_processes(file);
			print_modules(json_object_get(file, "modules"));
			print_tags(json_object_get(file, "tags"));
		}
	}
	return print_finish() ? EXIT_FAILURE : status;
}

static const struct command_option own_options[] = {
	{.name = "json",
	 .help = "One JSON object for each file",
	 .field_off = offsetof(struct replay_options, json)},
	{.setting = "debug-path", .help = "Where to look for binaries and debug files"},
	{.setting = "symbol-cache"},
	{.setting = "log-level"},
	{.setting = "quiet", .has_no_effect = true},
	{0},
};

const struct command inspect_subcommand = {
	.name = "inspect",
	.summary = "Tell what a capture or a ring holds",
	.usage = "FILE... [--json]",
	.description = "Tells what captures (.rcap) and rings (.ring) hold.\n",
	.options = own_options,
	.max_operands = SIZE_MAX,
	.completes = "FILE",
	.values = &(struct replay_options){},
	.run = inspect_main,
};
