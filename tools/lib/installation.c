#include "tools/lib/installation.h"

#include "shm/session/session.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static bool find_self(char path[PATH_MAX])
{
	const char *as_started = (const char *)getauxval(AT_EXECFN);

	return realpath("/proc/self/exe", path) || (as_started && realpath(as_started, path));
}

static bool library_in(const char *base, const char *folder, char path[PATH_MAX])
{
	char candidate[PATH_MAX];

	/* A runtime package may have only libringprof.so.0, without the unversioned link. */
	for (int is_versioned = 0; is_versioned <= 1; is_versioned++)
		if (snprintf(candidate, sizeof candidate, "%s/%s/" LIBRARY_NAME "%s", base, folder,
			     is_versioned ? ".0" : "") < PATH_MAX &&
		    realpath(candidate, path) && access(path, R_OK) == 0)
			return true;
	return false;
}

int installation_find_library(char path[PATH_MAX], struct error *error)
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

int installation_find_heap_hooks(const char *library, char path[PATH_MAX], struct error *error)
{
	int folder_bytes = (int)(strrchr(library, '/') - library);

	snprintf(path, PATH_MAX, "%.*s/" HEAP_LIBRARY_NAME ".0", folder_bytes, library);
	if (access(path, R_OK) < 0)
		return error_set(error, -ENOENT, "heap profiles need %.300s: %s", path,
				 strerror(errno));
	return 0;
}

int installation_find_exporter(const struct settings *settings, char path[PATH_MAX],
			       struct error *error)
{
	char self[PATH_MAX];

	return session_find_exporter(settings, find_self(self) ? self : NULL, path, error);
}
