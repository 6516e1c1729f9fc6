/* `ringprof set`: pauses or resumes running hosts, or changes their rate. */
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
			print_message("can't set \"%s\"; give pause, resume or rate HZ", *words);
			return false;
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

static bool add_rate(json_t *request, const char *text)
{
	struct error error;
	struct settings settings;

	settings_init(&settings);
	bool valid = settings_set(&settings, "rate", text, &error) == 0;
	if (valid)
		json_object_set_new(request, "rate_hz", json_integer(settings.rate_hz));
	else
		print_message("%s", error.text);
	settings_fini(&settings);
	return valid;
}

static json_t *make_request(const struct set_options *given)
{
	json_t *request = json_pack("{sssb}", "command", "set", "all", given->all);

	if (given->pause || given->resume)
		json_object_set_new(request, "state",
				    json_string(given->pause ? "paused" : "running"));
	if ((!given->rate || add_rate(request, given->rate)) &&
	    remote_add_choice(request, &given->target))
		return request;
	json_decref(request);
	return NULL;
}

static bool report(const json_t *host, const struct set_options *given, double rate_hz)
{
	const char *failure = json_text_at(host, "failure");
	char *app = text_printable(json_text_at(host, "app"));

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
	free(app);
	return !*failure;
}

static int set_main(char **argv)
{
	struct set_options given = {0};
	struct command_line line = {.values = &given};
	int exit_status = command_parse(&set_subcommand, argv, &line);

	if (exit_status != COMMAND_CONTINUE)
		return exit_status;

	json_t *request = read_words(line.operands, &given) ? make_request(&given) : NULL;
	if (!request)
		return EXIT_USAGE;

	double rate_hz = json_number_at(request, "rate_hz");
	json_t *reply = remote_call(given.target.folder, request, TIMEOUT_MS);
	const json_t *hosts = json_object_get(reply, "hosts");
	bool all_done = reply != NULL;

	for (size_t i = 0; i < json_array_size(hosts); i++)
		all_done &= report(json_array_get(hosts, i), &given, rate_hz);
	json_decref(reply);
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
	.run = set_main,
};
