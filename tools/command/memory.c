/* `ringprof memory`: explains where a process's memory went. */
#include "exporter/output/formats/json_text.h"
#include "tools/command/subcommands.h"
#include "tools/lib/memory_breakdown.h"
#include "tools/lib/recorded_memory.h"
#include "tools/lib/remote.h"

#include <stdlib.h>

#define TIMEOUT_MS 20000

struct memory_options {
	struct remote_target target;
	bool history, as_json;
};

static json_t *read_files(char **paths, const json_t *request, bool history)
{
	json_auto_t *hosts = json_array();
	struct error error;

	if (recorded_memory_read(paths, request, history, hosts, &error) < 0)
		return print_failure(NULL, "%s", error.text);
	return json_pack("{sO}", "hosts", hosts);
}

static void print_reply(const json_t *reply, bool history)
{
	const json_t *hosts = json_object_get(reply, "hosts");

	if (history)
		breakdown_print_history(hosts);
	for (size_t i = 0; !history && i < json_array_size(hosts); i++) {
		fputs(i ? "\n" : "", stdout);
		breakdown_print(json_array_get(hosts, i));
	}
	if (json_object_get(reply, "hosts_left_out"))
		printf("\n%.0f smaller hosts are left out; choose with --app or --pid.\n",
		       json_number_at(reply, "hosts_left_out"));
}

static int memory_main(const struct command_line *line)
{
	const struct memory_options *given = line->values;
	const struct remote_target *target = &given->target;
	bool has_files = line->operand_count > 0;

	if (has_files ? target->folder != NULL : given->history)
		return print_failure(
			EXIT_USAGE,
			has_files ? "give either files or --dir, not both"
				  : "--history needs a capture; record one with -o FILE.rcap");

	json_auto_t *request = json_pack("{ss}", "command", "memory");
	if (!remote_add_choice(request, target))
		return EXIT_USAGE;

	bool has_choice = target->app || target->pid || target->id;
	json_auto_t *reply =
		has_files ? read_files(line->operands, request, given->history)
			  : remote_call(target->folder, json_incref(request), TIMEOUT_MS);
	if (!reply)
		return EXIT_FAILURE;

	bool is_empty = json_array_size(json_object_get(reply, "hosts")) == 0;
	if (given->as_json)
		print_json(reply);
	else if (!is_empty)
		print_reply(reply, given->history);
	if (is_empty)
		print_message(
			has_choice ? "no process with memory figures matches"
			: has_files
				? "there are no memory figures here. A ring has them with "
				  "--memory-telemetry on; a capture also without, from a process's "
				  "first half second on"
				: "the exporter has no hosts");
	return print_finish() || is_empty ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const struct command_option options[] = {
	{.shared = exporter_folder_options},
	{.shared = host_choice_options},
	{.name = "history",
	 .help = "Every reading in the files, not only each process's last",
	 .field_off = offsetof(struct memory_options, history)},
	{.name = "json",
	 .help = "Print all figures as JSON",
	 .field_off = offsetof(struct memory_options, as_json)},
	{0},
};

const struct command memory_subcommand = {
	.name = "memory",
	.summary = "Explain where memory went, from the live heap to the cgroup's limit",
	.usage = "[FILE... | --dir FOLDER] [OPTION]...",
	.description =
		"Explains the distance from the live heap to the resident set to the container's "
		"limit:\n"
		"for a running exporter's hosts, or from captures (.rcap) and rings (.ring).\n",
	.options = options,
	.max_operands = SIZE_MAX,
	.completes = "FILE",
	.values = &(struct memory_options){},
	.run = memory_main,
};
