/* What is needed beyond CPU profiles of native code. */
#ifndef TOOLS_COMMAND_DOCTOR_FEATURES_H
#define TOOLS_COMMAND_DOCTOR_FEATURES_H

#include "shm/settings/settings.h"

/* A lack is a failure only if the settings ask for that profile. `library` is the collector's
 * path. Returns the number of failures. */
int features_check(const struct settings *settings, const char *library);

#endif
