/* jemalloc's profiler can be turned on only by the environment that a program starts in. */
#ifndef TOOLS_LIB_RUN_JEMALLOC_OPTIONS_H
#define TOOLS_LIB_RUN_JEMALLOC_OPTIONS_H

#include "shm/settings/settings.h"

/* Sets its variables in our environment, if the settings ask for that back end. */
int jemalloc_options_set(const struct settings *settings);

#endif
