/* Profiles as files. */
#ifndef EXPORTER_ENCODE_OUTPUT_H
#define EXPORTER_ENCODE_OUTPUT_H

#include "exporter/encode/buffer.h"
#include "exporter/model/profile.h"
#include "shm/settings/settings.h"

/* The path's ending picks the format. A regular file is replaced in one rename, so it is never
 * seen half written. The same profile always gives the same bytes. */
int output_write(const char *path, const struct profile *profile);
/* The same for bytes that are already encoded. */
int output_write_bytes(const char *path, const struct buffer *content);
/* Whether one of the outputs shows threads and times, so that windows and the profile need a
 * timeline. */
bool output_needs_timeline(const struct settings *settings);

#endif
