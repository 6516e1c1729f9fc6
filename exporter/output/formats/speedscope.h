/* Encodes speedscope's file format, with one profile for each measure. If there are several
 * threads, a measure of time also gets a profile for each thread. */
#ifndef EXPORTER_OUTPUT_FORMATS_SPEEDSCOPE_H
#define EXPORTER_OUTPUT_FORMATS_SPEEDSCOPE_H

#include "exporter/base/buffer.h"
#include "exporter/model/profile.h"

void speedscope_encode(const struct profile *profile, struct buffer *out);

#endif
