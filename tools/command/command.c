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

void print_text(const char *before, const char *text, const char *after)
{
	char *printable = text_printable(text);

	printf("%s%s%s", before, printable, after);
	free(printable);
}

void say(const char *format, ...)
{
	char line[PATH_MAX + 512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof line, format, arguments);
	va_end(arguments);
	/* A name with an escape sequence in it must not reach the terminal. */
	for (char *c = line; *c; c++)
		if ((unsigned char)*c < ' ' || *c == 0x7f)
			*c = '?';
	fprintf(stderr, "ringprof: %s\n", line);
}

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
			say("%s", used == -ENOENT ? advise(**argv, error.text) : error.text);
			return used;
		}
		*argv += used;
	}
	return 0;
}

static bool find_self(char path[PATH_MAX])
{
	const char *as_started = (const char *)getauxval(AT_EXECFN);

	return realpath("/proc/self/exe", path) || (as_started && realpath(as_started, path));
}

static bool library_in(const char *base, const char *folder, char path[PATH_MAX])
{
	char candidate[PATH_MAX];

	/* A package may lack the link that has no version. */
	for (int is_versioned = 0; is_versioned <= 1; is_versioned++)
		if (snprintf(candidate, sizeof candidate, "%s/%s/" LIBRARY_NAME "%s", base, folder,
			     is_versioned ? ".0" : "") < PATH_MAX &&
		    realpath(candidate, path) && access(path, R_OK) == 0)
			return true;
	return false;
}

int command_find_library(char path[PATH_MAX], struct error *error)
{
	char folder[PATH_MAX] = "";

	if (find_self(folder)) {
		*strrchr(folder, '/') = '\0';
		if (library_in(folder, ".", path) || library_in(folder, "../collector", path) ||
		    library_in(folder, "../" RINGPROF_LIBDIR, path) ||
		    library_in(folder, "../lib", path))
			return 0;
	}
	if (library_in("", RINGPROF_INSTALLED_LIBDIR, path))
		return 0;
	return error_set(error, -ENOENT,
			 "can't find " LIBRARY_NAME
			 " beside %.200s or in " RINGPROF_INSTALLED_LIBDIR
			 "; build or install all of ringprof",
			 folder);
}

int command_find_heap_hooks(const char *library, char path[PATH_MAX], struct error *error)
{
	int folder_bytes = (int)(strrchr(library, '/') - library);

	snprintf(path, PATH_MAX, "%.*s/" HEAP_LIBRARY_NAME ".0", folder_bytes, library);
	if (access(path, R_OK) < 0)
		return error_set(error, -ENOENT, "heap profiles need %.300s: %s", path,
				 strerror(errno));
	return 0;
}

int command_find_exporter(const struct settings *settings, char path[PATH_MAX], struct error *error)
{
	char self[PATH_MAX];

	return session_find_exporter(settings, find_self(self) ? self : NULL, path, error);
}
