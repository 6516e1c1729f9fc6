#include "exporter/base/text.h"
#include "exporter/service/control/json_text.h"
#include "tools/command/command.h"
#include "tools/lib/remote.h"

#include <stdlib.h>
#include <string.h>

#define TIMEOUT_MS 180000
#define MAX_WORDS 3

static const char usage[] =
	"Usage: ringprof set [pause | resume] [rate HZ] [OPTION]...\n"
	"Changes how running hosts are sampled. They need their helper "
	"thread.\n\n" REMOTE_CHOICE_HELP
	"  --all          Every host. With only one host, nothing need be chosen\n" REMOTE_DIR_HELP;

struct choice {
	struct remote_choice hosts;
	const char *folder, *all, *rate, *pause, *resume;
};

static bool read_words(char **words, struct choice *choice)
{
	for (; *words; words++) {
		if (strcmp(*words, "pause") == 0) {
			choice->pause = *words;
		} else if (strcmp(*words, "resume") == 0) {
			choice->resume = *words;
		} else if (strncmp(*words, "rate=", strlen("rate=")) == 0) {
			choice->rate = *words + strlen("rate=");
		} else if (strcmp(*words, "rate") == 0 && words[1]) {
			choice->rate = *++words;
		} else {
			print_message("can't set \"%s\"; give pause, resume or rate HZ", *words);
			return false;
		}
	}
	if (choice->pause && choice->resume)
		print_message("give either pause or resume");
	else if (!choice->pause && !choice->resume && !choice->rate)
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

static json_t *make_request(const struct choice *choice)
{
	json_t *request = json_pack("{sssb}", "command", "set", "all", choice->all != NULL);

	if (choice->pause || choice->resume)
		json_object_set_new(request, "state",
				    json_string(choice->pause ? "paused" : "running"));
	if ((!choice->rate || add_rate(request, choice->rate)) &&
	    remote_add_choice(request, &choice->hosts))
		return request;
	json_decref(request);
	return NULL;
}

static bool report(const json_t *host, const struct choice *choice, double rate_hz)
{
	const char *failure = json_text_at(host, "failure");
	char *app = text_printable(json_text_at(host, "app"));

	if (*failure) {
		print_message("%s (pid %.0f): %s", app, json_number_at(host, "pid"), failure);
	} else {
		printf("%s (pid %.0f): %s", app, json_number_at(host, "pid"),
		       choice->pause    ? "paused"
		       : choice->resume ? "resumed"
					: "now");
		if (choice->rate)
			printf(" at %.0f Hz", rate_hz);
		putchar('\n');
	}
	free(app);
	return !*failure;
}

int set_main(char **argv)
{
	struct choice choice = {0};
	const struct remote_flag flags[] = {
		{"--dir", &choice.folder, false},
		{"--app", &choice.hosts.app, false},
		{"--pid", &choice.hosts.pid, false},
		{"--id", &choice.hosts.id, false},
		{"--all", &choice.all, true},
		{"--rate", &choice.rate, false},
		{"--pause", &choice.pause, true},
		{"--resume", &choice.resume, true},
		{0},
	};
	int exit_status = remote_read_flags(argv, usage, flags, MAX_WORDS);

	if (exit_status >= 0)
		return exit_status;

	json_t *request = read_words(argv, &choice) ? make_request(&choice) : NULL;
	if (!request)
		return EXIT_USAGE;

	double rate_hz = json_number_at(request, "rate_hz");
	json_t *reply = remote_call(choice.folder, request, TIMEOUT_MS);
	const json_t *hosts = json_object_get(reply, "hosts");
	bool all_done = reply != NULL;

	for (size_t i = 0; i < json_array_size(hosts); i++)
		all_done &= report(json_array_get(hosts, i), &choice, rate_hz);
	json_decref(reply);
	return all_done ? print_finish() : EXIT_FAILURE;
}
