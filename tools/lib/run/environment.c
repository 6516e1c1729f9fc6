#include "tools/lib/run/environment.h"
#include "exporter/base/memory.h"
#include "shm/ring/layout.h"
#include "shm/ring/memory_layout.h"
#include "shm/session/session.h"
#include "shm/session/user_stderr.h"
#include "shm/settings/table.h"
#include "shm/settings/text.h"
#include "tools/lib/installation.h"
#include "tools/lib/run/interpreters.h"
#include "tools/lib/run/other_libc.h"
#include "tools/lib/run/process.h"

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
		return variable_add("LD_PRELOAD", link, ":", end);
	}
	if (!strpbrk(library, special))
		return variable_add("LD_PRELOAD", library, ":", end);
	/* LD_PRELOAD has no quoting, so name the library through a symbolic link. */
	snprintf(link, sizeof link, "%s/%s", folder, name);
	/* `folder` is empty for a sidecar: other users may write to its folder, so we load no code
	 * from there. */
	if (!*folder || strpbrk(link, special) || symlink(library, link) < 0)
		return error_set(error, -EINVAL,
				 "LD_PRELOAD can't name %.200s; move it, or runtime-dir, to a path "
				 "without blanks, colons or dollar signs",
				 library);
	return variable_add("LD_PRELOAD", link, ":", end);
}

/* The hooks go first in LD_PRELOAD, ahead of any allocator that the user preloads. */
static int add_heap_hooks(const char *folder, const char *library, struct error *error)
{
	char path[PATH_MAX];
	int result = installation_find_heap_hooks(library, path, error);

	return result < 0 ? result : add_preload(folder, path, HEAP_LIBRARY_NAME, AT_FRONT, error);
}

/* The environment is the only way to turn on jemalloc's profiler. Ours go last, and so win. */
static int add_jemalloc_options(const struct settings *settings)
{
	/* A jemalloc that is built with a symbol prefix reads a prefixed variable. Rust's crates
	 * use _RJEM_, and the usual prefix is JE_. */
	static const char *const variables[] = {"MALLOC_CONF", "_RJEM_MALLOC_CONF",
						"JE_MALLOC_CONF"};
	char options[64] = "prof:true";

	if (!settings_use_jemalloc(settings))
		return 0;
	if (settings_is_given(settings, SETTING_FIELD(heap_interval_bytes)))
		snprintf(options, sizeof options, "prof:true,lg_prof_sample:%u",
			 jemalloc_exponent_for(settings->heap_interval_bytes));
	for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
		const char *own = getenv(variables[i]);
		int length = own ? (int)strlen(own) : 0;

		while (length && strchr(", \t\r\n", own[length - 1]))
			length--;

		AUTO_FREE char *joined = memory_format("%.*s%s%s", length, own ? own : "",
						       length ? "," : "", options);
		if (setenv(variables[i], joined, 1) < 0)
			return -errno;
	}
	return 0;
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
		result = add_jemalloc_options(settings);
	if (result == 0)
		result = interpreters_hook(library, folder);
	if (result == 0 && !(asan_options && strstr(asan_options, ASAN_OPTION)))
		result = variable_add("ASAN_OPTIONS", ASAN_OPTION, ":", AT_BACK);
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
