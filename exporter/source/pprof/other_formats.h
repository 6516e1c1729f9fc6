/* Profiles that are easily taken for pprof files, and how to convert them. */
#ifndef EXPORTER_SOURCE_PPROF_OTHER_FORMATS_H
#define EXPORTER_SOURCE_PPROF_OTHER_FORMATS_H

#include "exporter/base/buffer.h"
#include "shm/base/error.h"

/* Fails if the bytes start like one of them. `error` omits the path. */
int other_formats_refuse(const struct buffer *bytes, struct error *error);

#endif
