#include "tools/command/run/interpreters.h"

#include "tools/command/command.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One item to put at the front of a list in the environment. */
struct hook {
	const char *language;
	const char *variable;
	const char *separator;
	const char *prefix; /* goes before the path */
	/* The file or folder to name, from the collector's folder: in the build tree, once
	 * installed, and in a package. The first that exists is taken. */
	const char *places[3];
};

#define PYTHON_PLACES                                                                              \
	{                                                                                          \
		"bindings/python/ringprof/_launch", "ringprof/python/ringprof/_launch",            \
			"../_launch"                                                               \
	}

#define RUBY_PLACES                                                                                \
	{                                                                                          \
		"bindings/ruby/ringprof_boot.rb", "ringprof/ruby/ringprof_boot.rb"                 \
	}

static const struct hook hooks[] = {
	{"Python", "PYTHONPATH", ":", "", PYTHON_PLACES},
	/* From such a copy the collector mends a variable that a script has replaced. */
	{"Python", "RINGPROF_PYTHON_HOOK", ":", "", PYTHON_PLACES},
	{"Ruby", "RUBYOPT", " ", "-r", RUBY_PLACES},
	{"Ruby", "RINGPROF_RUBY_HOOK", " ", "-r", RUBY_PLACES},
};

static bool find_place(const struct hook *hook, const char *library, char path[PATH_MAX])
{
	int folder_bytes = (int)(strrchr(library, '/') - library);
	char candidate[PATH_MAX];

	for (size_t i = 0; i < sizeof hook->places / sizeof *hook->places && hook->places[i]; i++)
		if (snprintf(candidate, sizeof candidate, "%.*s/%s", folder_bytes, library,
			     hook->places[i]) < PATH_MAX &&
		    realpath(candidate, path))
			return true;
	return false;
}

bool interpreters_find_binding(const char *language, const char *library, char folder[PATH_MAX])
{
	for (size_t i = 0; i < sizeof hooks / sizeof *hooks; i++) {
		if (strcmp(hooks[i].language, language) == 0 &&
		    find_place(&hooks[i], library, folder)) {
			*strrchr(folder, '/') = '\0';
			return true;
		}
	}
	return false;
}

static int put_first(const struct hook *hook, const char *path)
{
	const char *old = getenv(hook->variable);
	char *joined;

	if (asprintf(&joined, "%s%s%s%s", hook->prefix, path, old && *old ? hook->separator : "",
		     old ? old : "") < 0)
		return -ENOMEM;
	int result = setenv(hook->variable, joined, 1) < 0 ? -errno : 0;
	free(joined);
	return result;
}

int interpreters_hook(const char *library)
{
	const char *refused = "";
	char path[PATH_MAX];
	int result = 0;

	for (size_t i = 0; result == 0 && i < sizeof hooks / sizeof *hooks; i++) {
		const struct hook *hook = &hooks[i];

		if (strcmp(hook->language, refused) == 0 || !find_place(hook, library, path))
			continue;
		if (strpbrk(path, hook->separator)) {
			refused = hook->language;
			say("%s programs will show native frames only: %s can't name %s, which has "
			    "'%s' in it",
			    hook->language, hook->variable, path, hook->separator);
		} else {
			result = put_first(hook, path);
		}
	}
	return result;
}
