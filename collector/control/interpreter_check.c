#include "collector/control/interpreter_check.h"
#include "collector/base/process.h"
#include "collector/control/notice.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/stack.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PROBLEM "native frames only for"

/* For a program that embeds an interpreter: addresses of variables that the interpreter sets as it
 * starts. They are checked at exit. */
static struct {
	const int *python_ignores_environment;
	const int *python_skips_site;
	const uintptr_t *ruby_object_class;
	pid_t pid;
} embedded;

/* Returns the -I, -E or -S among Python's options, or 0. The options end at a script, -c or -m. */
static char find_isolating_flag(const char *word, const char *end)
{
	while ((word += strlen(word) + 1) < end && word[0] == '-' && word[1] &&
	       strcmp(word, "--") != 0) {
		const char *flag = word[1] == '-' ? NULL : strpbrk(word, "IEScmWX");

		if (flag && strchr("IES", *flag))
			return *flag;
		if (flag && strchr("cm", *flag))
			break;
		if ((flag && !flag[1]) || strcmp(word, "--check-hash-based-pycs") == 0)
			word += strlen(word) + 1; /* its value */
	}
	return 0;
}

/* Whether Ruby's options disable RUBYOPT. The options end at a script. */
static bool disables_rubyopt(const char *word, const char *end)
{
	while ((word += strlen(word) + 1) < end && word[0] == '-' && word[1] &&
	       strcmp(word, "--") != 0) {
		bool disables = strncmp(word, "--disable", strlen("--disable")) == 0;

		if (strcmp(word, "--disable") == 0 || strcmp(word, "--enable") == 0 ||
		    (strlen(word) == 2 && strchr("erICXE", word[1])))
			word += strlen(word) + 1; /* its value */
		if (disables && (strstr(word, "rubyopt") || strstr(word, "all")))
			return true;
	}
	return false;
}

struct command_line {
	char words[1024];
	const char *end;
};

static void read_command_line(struct command_line *line)
{
	int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);

	*line = (struct command_line){.end = line->words};
	if (fd < 0)
		return;
	/* Leaves NULs after the last word. */
	ssize_t size = read(fd, line->words, sizeof line->words - 4);
	close(fd);
	line->end += size > 0 ? size : 0;
}

static const void *find_symbol(const char *name)
{
	const void *symbol = dlsym(RTLD_DEFAULT, name);

	if (!symbol)
		dlerror();
	return symbol;
}

static bool is_named(const char *prefix)
{
	return strncmp(program_invocation_short_name, prefix, strlen(prefix)) == 0;
}

static void prepend_to_variable(const char *variable, const char *hook, const char *separator)
{
	const char *old = getenv(variable);
	char *joined;

	if (asprintf(&joined, "%s%s%s", hook, old && *old ? separator : "", old ? old : "") < 0)
		return;
	setenv(variable, joined, 1);
	free(joined);
}

static void restore_search_path(const char *variable, const char *hook)
{
	const char *path = getenv(variable);

	if (!path || strncmp(path, hook, strlen(hook)) != 0)
		prepend_to_variable(variable, hook, ":");
}

static void check_python(bool may_warn)
{
	const char *hook = getenv("RINGPROF_PYTHON_HOOK");
	struct command_line line;
	char reason[160];

	if (!hook || !find_symbol("Py_Initialize"))
		return;
	restore_search_path("PYTHONPATH", hook);
	if (!may_warn)
		return;
	if (!is_named("python")) {
		embedded.python_ignores_environment = find_symbol("Py_IgnoreEnvironmentFlag");
		embedded.python_skips_site = find_symbol("Py_NoSiteFlag");
		return;
	}
	read_command_line(&line);

	char flag = find_isolating_flag(line.words, line.end);
	snprintf(reason, sizeof reason,
		 "-%c keeps Python from loading the binding; drop it, or `import ringprof`", flag);
	if (flag)
		notice_about_program(PROBLEM, reason);
}

static void check_ruby(bool may_warn)
{
	const char *hook = getenv("RINGPROF_RUBY_HOOK");
	const char *shadow = getenv("RINGPROF_RUBY_PATH");
	const char *options = getenv("RUBYOPT");
	const uintptr_t *object_class = hook ? find_symbol("rb_cObject") : NULL;
	struct command_line line;

	if (!object_class)
		return;
	if (!options || !strstr(options, hook))
		prepend_to_variable("RUBYOPT", hook, " ");
	if (shadow)
		restore_search_path("RUBYLIB", shadow);
	if (!may_warn)
		return;
	if (!is_named("ruby")) {
		embedded.ruby_object_class = object_class;
		return;
	}
	read_command_line(&line);
	if (!disables_rubyopt(line.words, line.end))
		return;
	/* RubyGems may still load the binding through our rbconfig.rb in RUBYLIB, so decide at
	 * exit. */
	if (shadow)
		embedded.ruby_object_class = object_class;
	else
		notice_about_program(PROBLEM,
				     "--disable=rubyopt keeps Ruby from loading the binding; "
				     "drop it, or call Ringprof.configure");
}

void interpreter_check(bool may_warn)
{
	embedded.pid = getpid();
	check_python(may_warn);
	check_ruby(may_warn);
}

static bool is_set(const int *flag)
{
	return flag && *flag;
}

void interpreter_check_at_exit(void)
{
	const char *reason = NULL;

	if (is_set(embedded.python_ignores_environment) || is_set(embedded.python_skips_site))
		reason = "its Python ignored PYTHONPATH or `site`; `import ringprof` there";
	else if (embedded.ruby_object_class && *embedded.ruby_object_class)
		reason = "its Ruby did not load the binding; call Ringprof.configure there";
	if (reason && !stack_interpreter && process_is_ours() && recording_is_open() &&
	    embedded.pid == getpid())
		notice_about_program(PROBLEM, reason);
}
