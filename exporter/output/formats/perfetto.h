/* Encodes a profile's trace for Perfetto, with the tracks that docs/trace.md describes. */
#ifndef EXPORTER_OUTPUT_FORMATS_PERFETTO_H
#define EXPORTER_OUTPUT_FORMATS_PERFETTO_H

#include "exporter/base/buffer.h"
#include "exporter/model/profile.h"

/* A profile without a trace gives a file without tracks. */
void perfetto_encode(const struct profile *profile, struct buffer *out);

#endif
