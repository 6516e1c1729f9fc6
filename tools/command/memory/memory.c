/* `ringprof memory`: where a process's memory went. */
#include "exporter/service/control/json_text.h"
#include "tools/command/command.h"
#include "tools/command/memory/breakdown.h"
#include "tools/command/memory/recorded.h"
#include "tools/lib/remote.h"

#include <stdlib.h>

#define TIMEOUT_MS 20000

static const char usage[] =
	"Usage: ringprof memory [FILE... | --dir FOLDER] [OPTION]...\n"
	"Explains the distance from the live heap to the resident set to the container's limit:\n"
	"for a running exporter's hosts, or from captures (.rcap) and rings (.ring).\n"
	"\n" REMOTE_DIR_HELP REMOTE_CHOICE_HELP
	"  --history      Every reading in the files, not only each process's last\n"
	"  --json         Print all figures as JSON\n";

static json_t *read_files(char **paths, json_t *request, bool history)
{
	json_t *reply = json_pack("{s[]}", "hosts");
	struct error error;

	if (recorded_memory_read(paths, request, history, json_object_get(reply, "hosts"), &error) <
	    0) {
		print_message("%s", error.text);
		json_decref(reply);
		reply = NULL;
	}
	json_decref(request);
	return reply;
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

int memory_main(char **argv)
{
	const char *folder = NULL, *as_json = NULL, *history = NULL;
	struct remote_choice choice = {0};
	const struct remote_flag flags[] = {
		{"--dir", &folder, false},
		{"--app", &choice.app, false},
		{"--pid", &choice.pid, false},
		{"--id", &choice.id, false},
		{"--history", &history, true},
		{"--json", &as_json, true},
		{0},
	};
	int status = remote_read_flags(argv, usage, flags, SIZE_MAX);

	if (status >= 0)
		return status;
	if (*argv ? folder : history) {
		print_message(*argv ? "give either files or --dir, not both"
				    : "--history needs a capture; record one with -o FILE.rcap");
		return EXIT_USAGE;
	}

	json_t *request = json_pack("{ss}", "command", "memory");
	if (!remote_add_choice(request, &choice)) {
		json_decref(request);
		return EXIT_USAGE;
	}

	bool has_choice = choice.app || choice.pid || choice.id;
	json_t *reply = *argv ? read_files(argv, request, history)
			      : remote_call(folder, request, TIMEOUT_MS);
	if (!reply)
		return EXIT_FAILURE;

	bool is_empty = json_array_size(json_object_get(reply, "hosts")) == 0;
	if (as_json)
		print_json(reply);
	else if (!is_empty)
		print_reply(reply, history);
	if (is_empty)
		print_message(
			has_choice ? "no process with memory figures matches"
			: *argv    ? "there are no memory figures here. A ring has them with "
				     "--memory-telemetry on; a capture also without, from a process's "
				     "first half second on"
				   : "the exporter has no hosts");
	json_decref(reply);
	return print_finish() || is_empty ? EXIT_FAILURE : EXIT_SUCCESS;
}
