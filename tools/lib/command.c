#include "tools/lib/command.h"

#include "exporter/model/measure.h"
#include "exporter/options/help.h"
#include "tools/lib/remote.h"

#include <stdlib.h>

int command_parse(const struct command *command, char **argv, struct command_line *line)
{
	struct error error;
	int result = options_parse(command, argv, line, &error);

	if (result < 0) {
		print_message("%s", error.text);
		return EXIT_USAGE;
	}
	if (result != OPTIONS_HELP)
		return COMMAND_CONTINUE;
	help_print("ringprof ", command);
	return EXIT_SUCCESS;
}

const struct command_option all_settings_options[] = {{.scopes = SCOPE_ALL}, {0}};

static const char attach[] = "ringprof can't attach to a running process; start the program with "
			     "`ringprof run -- PROGRAM`";
static const char duration[] = "a run lasts as long as its command; to end it sooner, use "
			       "`ringprof run -- timeout 30 PROGRAM`";
static const char heap[] = "for a heap profile, give --profile heap";

const struct flag_advice all_settings_advice[] = {
	{"-p", attach},
	{"--pid", attach},
	{"-d", duration},
	{"--duration", duration},
	{"--heap", heap},
	{"--memory", heap},
	{"--wall", "for a wall-clock profile, give --profile wall"},
	{0},
};

const char all_settings_epilogue[] =
	"Each option is also a variable, such as RINGPROF_RING_MAX for --ring-max.\n"
	"Those of --tag, --header and --rule are plural, as in RINGPROF_TAGS.\n";

void command_list_measures(struct choice_list *choices)
{
	struct measure_list measures = measures_to_choose(TYPES_ALL);

	for (uint32_t i = 0; i < measures.count; i++)
		choices->items[choices->count++] =
			(struct setting_choice){measures.items[i]->name, i};
}

const struct command_option exporter_folder_options[] = {
	{.name = "dir",
	 .argument = "FOLDER",
	 .help = "The exporter's folder; needed only when you run several",
	 .field_off = offsetof(struct remote_target, folder)},
	{0},
};

const struct command_option host_choice_options[] = {
	{.name = "app",
	 .argument = "NAME",
	 .help = "Every host of this application",
	 .field_off = offsetof(struct remote_target, app)},
	{.name = "pid",
	 .argument = "PID",
	 .help = "The host with this PID, as seen in its own namespace",
	 .field_off = offsetof(struct remote_target, pid)},
	{.name = "id",
	 .argument = "ID",
	 .help = "The host whose id starts with ID; see `ringprof status`",
	 .field_off = offsetof(struct remote_target, id)},
	{0},
};
