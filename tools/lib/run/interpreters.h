/* The variables that make an interpreter load our binding by itself. */
#ifndef TOOLS_LIB_RUN_INTERPRETERS_H
#define TOOLS_LIB_RUN_INTERPRETERS_H

#include <limits.h>
#include <stdbool.h>

/* The folder of a language's extensions, if that binding is installed. */
bool interpreters_find_binding(const char *language, const char *library, char folder[PATH_MAX]);

/* Changes our own environment. `library` is the collector's absolute path. Links may be made in
 * the folder `session`, unless that is empty. */
int interpreters_hook(const char *library, const char *session);

#endif
