#include "tools/command/command.h"

#include "exporter/base/text.h"
#include "shm/session/session.h"
#include "shm/settings/flags.h"
#include "shm/settings/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* For the flags that people bring from other profilers. */
static const char *advise(const char *flag, const char *otherwise)
{
	static const char attach[] =
		"ringprof can't attach to a running process; start the program "
		"with `ringprof run -- PROGRAM`";
	static const char duration[] = "a run lasts as long as its command; to end it sooner, use "
				       "`ringprof run -- timeout 30 PROGRAM`";
	static const char heap[] = "for a heap profile, give --profile heap";
	static const char *const advice[][2] = {
		{"-p", attach},
		{"--pid", attach},
		{"-d", duration},
		{"--duration", duration},
		{"--heap", heap},
		{"--memory", heap},
		{"--wall", "for a wall-clock profile, give --profile wall"},
	};

	for (size_t i = 0; i < sizeof advice / sizeof *advice; i++)
		if (text_matches(flag, strcspn(flag, "="), advice[i][0]))
			return advice[i][1];
	return otherwise;
}

int command_read_flags(struct settings *settings, const char *usage, char ***argv)
{
	struct error error;

	while (**argv && (**argv)[0] == '-') {
		if (strcmp(**argv, "--") == 0) {
			++*argv;
			break;
		}
		if (strcmp(**argv, "--help") == 0 || strcmp(**argv, "-h") == 0) {
			printf("%s\nOptions:\n", usage);
			settings_print_flags(stdout, SCOPE_ALL);
			puts("\nEach option is also a variable, such as RINGPROF_RING_MAX for "
			     "--ring-max.\n"
			     "Those of --tag, --header and --rule are plural, as in "
			     "RINGPROF_TAGS.");
			return 1;
		}
		int used = settings_take_flag(settings, SCOPE_ALL, *argv, &error);
		if (used < 0) {
			print_message("%s",
				      used == -ENOENT ? advise(**argv, error.text) : error.text);
			return used;
		}
		*argv += used;
	}
	return 0;
}
