/* Folded stacks, as flame graph tools read them: "root;caller;leaf weight", sorted. */
#ifndef EXPORTER_OUTPUT_FORMATS_FOLDED_H
#define EXPORTER_OUTPUT_FORMATS_FOLDED_H

#include "exporter/base/buffer.h"
#include "exporter/model/profile.h"

/* Appends to `out`. In names, ';' becomes ':' and control characters read \xNN. */
void folded_encode(const struct profile *profile, const struct measure *measure,
		   struct buffer *out);

#endif
