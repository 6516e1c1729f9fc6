/* Sets the variables that make Python and Ruby load our bindings when they start. */
#ifndef TOOLS_LIB_RUN_INTERPRETERS_H
#define TOOLS_LIB_RUN_INTERPRETERS_H

#include <limits.h>
#include <stdbool.h>

/* Finds the folder of a binding's native extensions. Returns false if it is not installed. */
bool interpreters_find_binding(const char *language, const char *library, char folder[PATH_MAX]);

/* Changes our own environment. `library` is the collector's absolute path. Links may be made in
 * the folder `session`, unless that is empty. */
int interpreters_hook(const char *library, const char *session);

#endif
