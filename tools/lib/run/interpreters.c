#include "tools/lib/run/interpreters.h"

#include "tools/lib/print.h"
#include "tools/lib/run/process.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Ruby splits RUBYOPT at these characters, and has no way to quote them. */
#define RUBYOPT_SEPARATORS " \t\n\v\f\r"

/* The file or folder that loads a binding, relative to the collector's folder: in the build tree,
 * once installed, and in a package. The first that exists is taken. */
static const char *const python_places[] = {"bindings/python/ringprof/_launch",
					    "ringprof/python/ringprof/_launch", "../_launch", NULL};
static const char *const ruby_places[] = {"bindings/ruby/ringprof_boot.rb",
					  "ringprof/ruby/ringprof_boot.rb", NULL};
static const char *const ruby_shadow_places[] = {"bindings/ruby/shadow", "ringprof/ruby/shadow",
						 NULL};

/* A variable that holds a list. `copy_variable` keeps a copy of our item, so that the collector can
 * put it back if a script overwrites the list. */
struct list {
	const char *language;
	const char *variable;
	const char *copy_variable;
	const char *separator;
};

static const struct list python_path = {"Python", "PYTHONPATH", "RINGPROF_PYTHON_HOOK", ":"};
static const struct list ruby_path = {"Ruby", "RUBYLIB", "RINGPROF_RUBY_PATH", ":"};
static const struct list ruby_options = {"Ruby", "RUBYOPT", "RINGPROF_RUBY_HOOK", " "};

static bool find_place(const char *const *places, const char *library, char path[PATH_MAX])
{
	int folder_bytes = (int)(strrchr(library, '/') - library);
	char candidate[PATH_MAX];

	for (; *places; places++)
		if (snprintf(candidate, sizeof candidate, "%.*s/%s", folder_bytes, library,
			     *places) < PATH_MAX &&
		    realpath(candidate, path))
			return true;
	return false;
}

bool interpreters_find_binding(const char *language, const char *library, char folder[PATH_MAX])
{
	if (!find_place(strcmp(language, "Python") == 0 ? python_places : ruby_places, library,
			folder))
		return false;
	*strrchr(folder, '/') = '\0';
	return true;
}

static int add_item(const struct list *list, const char *item)
{
	int result = variable_add(list->variable, item, list->separator, AT_FRONT);

	return result < 0 ? result
			  : variable_add(list->copy_variable, item, list->separator, AT_FRONT);
}

/* A search path has no quoting, so a folder with a colon is named through a symbolic link. The link
 * is removed with the session, which is harmless: the interpreters skip a missing folder. */
static int add_folder(const struct list *list, const char *path, const char *session)
{
	char link[PATH_MAX];

	if (!strchr(path, ':'))
		return add_item(list, path);
	if (*session && !strchr(session, ':') &&
	    snprintf(link, sizeof link, "%s/%s", session, list->variable) < PATH_MAX &&
	    symlink(path, link) == 0)
		return add_item(list, link);
	print_message("%s programs will show native frames only: %s can't name %s; move it, or "
		      "runtime-dir, "
		      "to a path without colons",
		      list->language, list->variable, path);
	return 0;
}

static int hook_ruby(const char *library, const char *session)
{
	char path[PATH_MAX];
	char option[PATH_MAX + 2];

	if (!find_place(ruby_places, library, path))
		return 0;
	if (!strpbrk(path, RUBYOPT_SEPARATORS)) {
		snprintf(option, sizeof option, "-r%s", path);
		return add_item(&ruby_options, option);
	}
	/* A link won't do here: a Ruby that starts after the session has ended would fail on the
	 * missing file. So RUBYOPT names a library that every Ruby has, and RUBYLIB makes Ruby find
	 * our file of that name first. */
	if (!find_place(ruby_shadow_places, library, path))
		return 0;
	int result = add_folder(&ruby_path, path, session);
	return result < 0 ? result : add_item(&ruby_options, "-rrbconfig");
}

int interpreters_hook(const char *library, const char *session)
{
	char path[PATH_MAX];
	int result = find_place(python_places, library, path)
			     ? add_folder(&python_path, path, session)
			     : 0;

	return result < 0 ? result : hook_ruby(library, session);
}
