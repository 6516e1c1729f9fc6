#ifndef EXPORTER_MODEL_PROFILE_COPY_H
#define EXPORTER_MODEL_PROFILE_COPY_H

#include "exporter/model/profile.h"

/* Adds samples of `source` to `target`, with only what they refer to. `is_wanted` is by sample id,
 * or NULL for all. None of them may have an heir. */
void profile_copy_samples(struct profile *target, const struct profile *source,
			  const bool *is_wanted);

#endif
