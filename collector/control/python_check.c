#include "collector/control/python_check.h"
#include "collector/control/launch.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The interpreter's own options come first, and end with a script, -c or -m. */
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

static char read_isolating_flag(void)
{
	char words[1024] = "";
	int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return 0;
	ssize_t size = read(fd, words, sizeof words - 4); /* so that every word ends */
	close(fd);
	return find_isolating_flag(words, words + (size > 0 ? size : 0));
}

void python_check(bool may_warn)
{
	const char *hook = getenv("RINGPROF_PYTHON_HOOK");
	const char *path = getenv("PYTHONPATH");
	char *mended;

	if (!hook || strncmp(program_invocation_short_name, "python", strlen("python")) != 0)
		return;
	if (!dlsym(RTLD_DEFAULT, "Py_BytesMain")) {
		dlerror();
		return;
	}
	if (!(path && strncmp(path, hook, strlen(hook)) == 0) &&
	    asprintf(&mended, "%s%s%s", hook, path && *path ? ":" : "", path ? path : "") >= 0) {
		setenv("PYTHONPATH", mended, 1);
		free(mended);
	}

	char flag = read_isolating_flag();
	char reason[160];
	snprintf(reason, sizeof reason,
		 "-%c keeps Python from loading the binding; drop it, or `import ringprof`", flag);
	if (flag && may_warn)
		launch_complain("native frames only for", reason);
}
