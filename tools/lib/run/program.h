/* The program that a command names: where it is, and whether the collector can get into it. */
#ifndef TOOLS_LIB_RUN_PROGRAM_H
#define TOOLS_LIB_RUN_PROGRAM_H

#include "shm/base/error.h"

#include <limits.h>

enum program_fit {
	PROGRAM_PROFILED,
	PROGRAM_STATIC,       /* it ignores the preload, but what it starts may not */
	PROGRAM_OTHER_LIBC,   /* it needs the collector that is built for that one */
	PROGRAM_OUT_OF_REACH, /* the preload would do no good, and might do harm */
};

/* Searches PATH as a shell does. */
int program_find(const char *name, char path[PATH_MAX]);
/* Says why a program could not be run, and returns the status that a shell gives for that. */
int program_report_failure(const char *name, const char *path, int error);
/* Follows scripts to their interpreter. `advice` says what is in the way, and what to do. */
enum program_fit program_examine(const char *path, struct error *advice);

#endif
