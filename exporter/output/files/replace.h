/* Replaces the content of a file that the user named, which may be a link, a FIFO or a device. */
#ifndef EXPORTER_OUTPUT_FILES_REPLACE_H
#define EXPORTER_OUTPUT_FILES_REPLACE_H

#include "exporter/base/buffer.h"

/* A regular file is replaced in one rename, so it is never seen half written. */
int replace_file(const char *path, const struct buffer *content);

#endif
