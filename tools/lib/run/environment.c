#include "tools/lib/run/environment.h"

#include "shm/ring/layout.h"
#include "shm/session/session.h"
#include "shm/session/user_stderr.h"
#include "shm/settings/table.h"
#include "shm/settings/text.h"
#include "tools/lib/installation.h"
#include "tools/lib/run/interpreters.h"
#include "tools/lib/run/jemalloc_options.h"
#include "tools/lib/run/other_libc.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Holds a copy of RINGPROF_APP if that is only the command's name and not the user's choice, so
 * that a nested run knows to replace it. */
#define DEFAULT_APP_VARIABLE "RINGPROF_DEFAULT_APP"
#define PRELOAD_SEPARATORS ": "
/* AddressSanitizer otherwise refuses to start if any library is preloaded before it. */
#define ASAN_OPTION "verify_asan_link_order=0"

static bool names_collector(const char *path, size_t length)
{
	const char *slash = memrchr(path, '/', length);
	const char *name = slash ? slash + 1 : path;

	return strncmp(name, LIBRARY_NAME, strlen(LIBRARY_NAME)) == 0 ||
	       strncmp(name, HEAP_LIBRARY_NAME, strlen(HEAP_LIBRARY_NAME)) == 0;
}

static void drop_collector_from_preload(void)
{
	const char *entry = getenv("LD_PRELOAD");
	struct text_buffer kept = {0};

	if (!entry || !(strstr(entry, LIBRARY_NAME) || strstr(entry, HEAP_LIBRARY_NAME)))
		return;
	while (*(entry += strspn(entry, PRELOAD_SEPARATORS))) {
		size_t length = strcspn(entry, PRELOAD_SEPARATORS);

		if (!names_collector(entry, length)) {
			text_append(&kept, kept.size ? ":" : "");
			text_append_bytes(&kept, entry, length);
		}
		entry += length;
	}
	if (kept.size)
		setenv("LD_PRELOAD", kept.bytes, 1);
	else
		unsetenv("LD_PRELOAD");
	free(kept.bytes);
}

void environment_leave_outer_run(void)
{
	const char *default_app = getenv(DEFAULT_APP_VARIABLE);
	const char *app = getenv("RINGPROF_APP");

	if (default_app && app && strcmp(default_app, app) == 0)
		unsetenv("RINGPROF_APP");
	unsetenv(DEFAULT_APP_VARIABLE);
	unsetenv(SESSION_VARIABLE);
	drop_collector_from_preload();
}

int environment_for_exporter(const struct settings *settings, char ***out)
{
	return settings_make_environment(settings, SCOPE_ALL, environ, out);
}

enum list_end {
	AT_FRONT,
	AT_BACK,
};

static int add_to_list(const char *variable, const char *item, enum list_end end)
{
	const char *given = getenv(variable);
	const char *old = given ? given : "";
	char *joined;

	if (asprintf(&joined, "%s%s%s", end == AT_FRONT ? item : old, *old ? ":" : "",
		     end == AT_FRONT ? old : item) < 0)
		return -ENOMEM;
	int result = setenv(variable, joined, 1) < 0 ? -errno : 0;
	free(joined);
	return result;
}

static int add_preload(const char *folder, const char *library, const char *name, enum list_end end,
		       struct error *error)
{
	static const char special[] = PRELOAD_SEPARATORS "$";
	char other[PATH_MAX];
	char link[PATH_MAX];

	if (*folder && other_libc_find(library, other)) {
		int result = strpbrk(folder, special)
				     ? -EINVAL
				     : other_libc_link_both(folder, library, other, link);

		if (result < 0)
			return error_set(
				error, result,
				"can't make links for LD_PRELOAD in %.200s: %s; runtime-dir must "
				"have no blanks, colons or dollar signs",
				folder, strerror(-result));
		return add_to_list("LD_PRELOAD", link, end);
	}
	if (!strpbrk(library, special))
		return add_to_list("LD_PRELOAD", library, end);
	/* LD_PRELOAD has no quoting, so name the library through a symbolic link. */
	snprintf(link, sizeof link, "%s/%s", folder, name);
	/* `folder` is empty for a sidecar: other users may write to its folder, so we load no code
	 * from there. */
	if (!*folder || strpbrk(link, special) || symlink(library, link) < 0)
		return error_set(error, -EINVAL,
				 "LD_PRELOAD can't name %.200s; move it, or runtime-dir, to a path "
				 "without blanks, colons or dollar signs",
				 library);
	return add_to_list("LD_PRELOAD", link, end);
}

/* The hooks go first in LD_PRELOAD, ahead of any allocator that the user preloads. */
static int add_heap_hooks(const char *folder, const char *library, struct error *error)
{
	char path[PATH_MAX];
	int result = installation_find_heap_hooks(library, path, error);

	return result < 0 ? result : add_preload(folder, path, HEAP_LIBRARY_NAME, AT_FRONT, error);
}

int environment_for_command(const struct settings *settings, const char *folder,
			    const char *library, char ***out, struct error *error)
{
	const char *asan_options = getenv("ASAN_OPTIONS");
	char stderr_id[USER_STDERR_ID_BYTES];

	error_set(error, 0, "out of memory");
	int result = add_preload(folder, library, LIBRARY_NAME, AT_BACK, error);
	if (result == 0 && settings->profiles & SEGMENT_PROFILE_HEAP &&
	    settings->heap_backend == HEAP_BACKEND_SAMPLER)
		result = add_heap_hooks(folder, library, error);
	if (result == 0)
		result = jemalloc_options_set(settings);
	if (result == 0)
		result = interpreters_hook(library, folder);
	if (result == 0 && !(asan_options && strstr(asan_options, ASAN_OPTION)))
		result = add_to_list("ASAN_OPTIONS", ASAN_OPTION, AT_BACK);
	if (result < 0)
		return result;
	if (!settings->sidecar && setenv(SESSION_VARIABLE, folder, 1) < 0)
		return -errno;
	user_stderr_identify(stderr_id);
	if (setenv(USER_STDERR_VARIABLE, stderr_id, 1) < 0)
		return -errno;
	if (settings->app && !settings_is_given(settings, SETTING_FIELD(app)))
		setenv(DEFAULT_APP_VARIABLE, settings->app, 1);
	/* A second exporter further down the tree must not write to the same files. */
	unsetenv("RINGPROF_OUTPUT");
	return settings_make_environment(settings, SCOPE_HOST, environ, out);
}
