#include "tools/lib/command.h"
#include "exporter/base/memory.h"
#include "exporter/model/measure.h"
#include "tools/lib/remote.h"

#include <stdlib.h>
#include <unistd.h>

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

int command_load_offline_settings(struct settings *settings, struct error *error)
{
	unsetenv("RINGPROF_OUTPUT");
	/* Once the server counts as given, no RINGPROF_, PYROSCOPE_ or OTEL_ variable can set it.
	 */
	settings_mark_given(settings, SETTING_FIELD(server));
	return settings_load_environment(settings, SCOPE_EXPORTER, error);
}

int command_add_dated_output(struct settings *settings, const char *title, const char *ending,
			     struct error *error)
{
	char stamp[32] = "";
	struct tm local;

	if (localtime_r(&(time_t){time(NULL)}, &local))
		strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", &local);

	/* The name has the PID, since several commands may start in one second. */
	AUTO_FREE char *name =
		memory_format("ringprof-%s-%s-%d%s", title, stamp, (int)getpid(), ending);
	return settings_set(settings, "output", name, error);
}
