/* Puts new content under a path that a user gave. */
#ifndef EXPORTER_OUTPUT_FILES_REPLACE_H
#define EXPORTER_OUTPUT_FILES_REPLACE_H

#include "exporter/base/buffer.h"

/* A regular file is replaced in one rename, so it is never seen half written. */
int replace_file(const char *path, const struct buffer *content);

#endif
