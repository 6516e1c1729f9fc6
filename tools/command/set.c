/* `ringprof set`: pauses or resumes running hosts, or changes their rate. */
#include "exporter/base/cleanup.h"
#include "exporter/base/text.h"
#include "exporter/output/formats/json_text.h"
#include "tools/command/subcommands.h"
#include "tools/lib/remote.h"

#include <stdlib.h>
#include <string.h>

#define TIMEOUT_MS 180000
#define FIELD(member) offsetof(struct set_options, member)

struct set_options {
	struct remote_target target;
	const char *rate;
	bool all, pause, resume;
};

static bool read_words(char **words, struct set_options *given)
{
	for (; *words; words++) {
		if (strcmp(*words, "pause") == 0) {
			given->pause = true;
		} else if (strcmp(*words, "resume") == 0) {
			given->resume = true;
		} else if (strncmp(*words, "rate=", strlen("rate=")) == 0) {
			given->rate = *words + strlen("rate=");
		} else if (strcmp(*words, "rate") == 0 && words[1]) {
			given->rate = *++words;
		} else {
			return print_failure(
				false, "can't set \"%s\"; give pause, resume or rate HZ", *words);
		}
	}
	if (given->pause && given->resume)
		print_message("give either pause or resume");
	else if (!given->pause && !given->resume && !given->rate)
		print_message("set what? Give pause, resume or rate HZ");
	else
		return true;
	return false;
}

/* Returns false, after a message, for a wrong rate or PID. */
static bool fill_request(json_t *request, const struct set_options *given,
			 struct settings *settings)
{
	struct error error;

	if (given->pause || given->resume)
		json_object_set_new(request, "state",
				    json_string(given->pause ? "paused" : "running"));
	if (given->rate && settings_set(settings, "rate", given->rate, &error) < 0)
		return print_failure(false, "%s", error.text);
	if (given->rate)
		json_set_count(request, "rate_hz", settings->rate_hz);
	return remote_add_choice(request, &given->target);
}

static bool report(const json_t *host, const struct set_options *given, double rate_hz)
{
	const char *failure = json_text_at(host, "failure");
	AUTO_FREE char *app = text_printable(json_text_at(host, "app"));

	if (*failure) {
		print_message("%s (pid %.0f): %s", app, json_number_at(host, "pid"), failure);
	} else {
		printf("%s (pid %.0f): %s", app, json_number_at(host, "pid"),
		       given->pause    ? "paused"
		       : given->resume ? "resumed"
				       : "now");
		if (given->rate)
			printf(" at %.0f Hz", rate_hz);
		putchar('\n');
	}
	return !*failure;
}

static int set_main(const struct command_line *line)
{
	struct set_options *given = line->values;
	json_auto_t *request = json_pack("{sssb}", "command", "set", "all", given->all);

	if (!read_words(line->operands, given) || !fill_request(request, given, line->settings))
		return EXIT_USAGE;

	json_auto_t *reply = remote_call(given->target.folder, json_incref(request), TIMEOUT_MS);
	const json_t *hosts = json_object_get(reply, "hosts");
	bool all_done = reply != NULL;

	for (size_t i = 0; i < json_array_size(hosts); i++)
		all_done &= report(json_array_get(hosts, i), given, line->settings->rate_hz);
	return all_done ? print_finish() : EXIT_FAILURE;
}

static const struct command_option options[] = {
	{.shared = host_choice_options},
	{.name = "all",
	 .help = "Every host. With only one host, nothing need be chosen",
	 .field_off = FIELD(all)},
	{.shared = exporter_folder_options},
	/* The operands may also be written as flags. */
	{.name = "rate", .argument = "HZ", .field_off = FIELD(rate)},
	{.name = "pause", .field_off = FIELD(pause)},
	{.name = "resume", .field_off = FIELD(resume)},
	{0},
};

const struct command set_subcommand = {
	.name = "set",
	.summary = "Pause or resume running hosts, or change their rate",
	.usage = "[pause | resume] [rate HZ] [OPTION]...",
	.description = "Changes how running hosts are sampled. They need their helper thread.\n",
	.options = options,
	.max_operands = 3,
	.completes = "pause resume rate",
	.values = &(struct set_options){},
	.run = set_main,
};
