#include "tools/command.h"

#include "shm/session.h"
#include "shm/settings/flags.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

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

int command_read_flags(struct settings *settings, const char *usage, char ***argv)
{
	struct settings_error error;

	while (**argv && (**argv)[0] == '-') {
		if (strcmp(**argv, "--") == 0) {
			++*argv;
			break;
		}
		if (strcmp(**argv, "--help") == 0 || strcmp(**argv, "-h") == 0) {
			printf("%s\nOptions:\n", usage);
			settings_print_flags(stdout, SCOPE_ALL);
			puts("\nEach option is also a variable: RINGPROF_RING_MAX for --ring-max, "
			     "and "
			     "RINGPROF_TAGS\nand RINGPROF_HEADERS for lists.");
			return 1;
		}
		int used = settings_take_flag(settings, SCOPE_ALL, *argv, &error);
		if (used < 0) {
			say("%s", error.text);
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

int command_find_library(char path[PATH_MAX], struct settings_error *error)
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
	return settings_fail(error, -ENOENT,
			     "can't find " LIBRARY_NAME
			     " beside %.200s or in " RINGPROF_INSTALLED_LIBDIR
			     "; build or install all of ringprof",
			     folder);
}

int command_find_exporter(const struct settings *settings, char path[PATH_MAX],
			  struct settings_error *error)
{
	char self[PATH_MAX];

	return session_find_exporter(settings, find_self(self) ? self : NULL, path, error);
}
