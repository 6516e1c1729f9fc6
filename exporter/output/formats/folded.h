/* Encodes folded stacks for flame graph tools: lines of "root;caller;leaf weight", sorted. */
#ifndef EXPORTER_OUTPUT_FORMATS_FOLDED_H
#define EXPORTER_OUTPUT_FORMATS_FOLDED_H

#include "exporter/base/buffer.h"
#include "exporter/model/profile.h"

/* Appends to `out`. In names, ';' becomes ':' and control characters become \xNN. */
void folded_encode(const struct profile *profile, const struct measure *measure,
		   struct buffer *out);

#endif
