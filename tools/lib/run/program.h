/* Finds the program that a command names, and checks whether the collector can be preloaded into
 * it. */
#ifndef TOOLS_LIB_RUN_PROGRAM_H
#define TOOLS_LIB_RUN_PROGRAM_H

#include "shm/base/error.h"

#include <limits.h>

enum program_fit {
	PROGRAM_PROFILED,
	PROGRAM_STATIC,       /* it ignores the preload, but what it starts may not */
	PROGRAM_OTHER_LIBC,   /* it needs the collector that is built for its C library */
	PROGRAM_OUT_OF_REACH, /* the preload would do no good, and might do harm */
};

/* Searches PATH as a shell does. */
int program_find(const char *name, char path[PATH_MAX]);
/* Prints why a program could not be run, and returns the status that a shell gives for that. */
int program_report_failure(const char *name, const char *path, int error);
/* Follows scripts to their interpreter. Unless the result is PROGRAM_PROFILED, `advice` gets the
 * obstacle and what to do about it. */
enum program_fit program_examine(const char *path, struct error *advice);

#endif
