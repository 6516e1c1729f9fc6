/* Folded stacks, as flame graph tools read them: "root;caller;leaf weight", sorted. */
#ifndef EXPORTER_ENCODE_FOLDED_H
#define EXPORTER_ENCODE_FOLDED_H

#include "exporter/encode/buffer.h"
#include "exporter/model/profile.h"

/* Appends to `out`. In names, ';' becomes ':' and control characters read \xNN. */
void folded_encode(const struct profile *profile, const struct measure *measure,
		   struct buffer *out);

#endif
