/* Finds the other parts of ringprof, in a build folder or where they are installed. */
#ifndef TOOLS_LIB_INSTALLATION_H
#define TOOLS_LIB_INSTALLATION_H

#include "shm/settings/settings.h"

#include <limits.h>

#define LIBRARY_NAME "libringprof.so"
#define HEAP_LIBRARY_NAME "libringprof-heap.so"

int installation_find_library(char path[PATH_MAX], struct error *error);
/* `library` is the collector's path; the hooks are in the same folder. */
int installation_find_heap_hooks(const char *library, char path[PATH_MAX], struct error *error);
int installation_find_exporter(const struct settings *settings, char path[PATH_MAX],
			       struct error *error);

#endif
