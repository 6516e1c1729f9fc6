/* Tells a program's own functions from those of its libraries and its runtime, by name and path. */
#ifndef EXPORTER_MODEL_CODE_ORIGIN_H
#define EXPORTER_MODEL_CODE_ORIGIN_H

#include "exporter/model/function_identity.h"

/* From the kernel's side to the user's. */
enum code_origin {
	ORIGIN_MARKER,  /* no function, but a frame such as [unsampled] */
	ORIGIN_SYSTEM,  /* libc and the loader */
	ORIGIN_RUNTIME, /* a language's standard library, interpreter or scheduler */
	ORIGIN_PACKAGE, /* a library that a package manager installed */
	ORIGIN_PROGRAM,
};

/* `symbol` is the function's name before demangling. */
enum code_origin code_origin_of(const struct distinct_function *function, const char *symbol);

/* Whether `text` matches one of these fnmatch(3) patterns, which spaces separate. */
bool code_matches(const char *text, const char *patterns);

#endif
