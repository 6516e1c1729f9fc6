/* The file format of speedscope: one profile for each measure, and of time also one for each of
 * several threads. */
#ifndef EXPORTER_OUTPUT_FORMATS_SPEEDSCOPE_H
#define EXPORTER_OUTPUT_FORMATS_SPEEDSCOPE_H

#include "exporter/base/buffer.h"
#include "exporter/model/profile.h"

void speedscope_encode(const struct profile *profile, struct buffer *out);

#endif
