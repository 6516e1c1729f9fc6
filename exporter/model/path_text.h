/* Works on a profile's paths as text. They may be another machine's, so they are never opened. */
#ifndef EXPORTER_MODEL_PATH_TEXT_H
#define EXPORTER_MODEL_PATH_TEXT_H

#include <limits.h>

#define PATH_WHOLE UINT_MAX /* as the `parts` of path_tail() */
/* Paths that end in more equal parts than this are compared whole. */
#define PATH_MAX_TAIL_PARTS 12

/* A copy, for free(), without "." and "..", or doubled slashes. */
char *path_normalized(const char *path);
/* The last `parts` parts of the path, or all of it. */
const char *path_tail(const char *path, unsigned parts);
/* How many parts at the end of two paths are equal. */
unsigned path_common_parts(const char *left, const char *right);

#endif
