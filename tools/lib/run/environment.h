/* Builds the environments of the profiled command and of its exporter. Each is one allocation, for
 * free(). */
#ifndef TOOLS_LIB_RUN_ENVIRONMENT_H
#define TOOLS_LIB_RUN_ENVIRONMENT_H

#include "shm/settings/settings.h"

/* Removes from our own environment what an enclosing `ringprof run` added for its own session. */
void environment_leave_outer_run(void);

int environment_for_exporter(const struct settings *settings, char ***out);
/* Changes our own environment too, so make the exporter's first. */
int environment_for_command(const struct settings *settings, const char *folder,
			    const char *library, char ***out, struct error *error);

#endif
