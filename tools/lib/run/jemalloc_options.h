/* Turns on jemalloc's profiler through the environment, which is the only way to do it. */
#ifndef TOOLS_LIB_RUN_JEMALLOC_OPTIONS_H
#define TOOLS_LIB_RUN_JEMALLOC_OPTIONS_H

#include "shm/settings/settings.h"

/* Sets its variables in our environment, if the settings ask for that back end. */
int jemalloc_options_set(const struct settings *settings);

#endif
