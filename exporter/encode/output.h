/* Profiles as files. */
#ifndef EXPORTER_ENCODE_OUTPUT_H
#define EXPORTER_ENCODE_OUTPUT_H

#include "exporter/model/profile.h"

/* The path's ending picks the format. A regular file is replaced in one rename, so it is never
 * seen half written. The same profile always gives the same bytes. */
int output_write(const char *path, const struct profile *profile);

#endif
