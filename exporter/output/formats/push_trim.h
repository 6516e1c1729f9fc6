/*
 * Cuts a profile's names, stacks and labels to the server's limits. The result is a new profile,
 * because samples that differed only in what was cut must be merged before they are split into
 * requests.
 */
#ifndef EXPORTER_OUTPUT_FORMATS_PUSH_TRIM_H
#define EXPORTER_OUTPUT_FORMATS_PUSH_TRIM_H

#include "exporter/model/profile.h"
#include "shm/settings/settings.h"

/* Returns a copy of the same total weight, in which every sample, taken alone, is within the
 * limits. A stack that is too deep or too large keeps its leaf end, under a [truncated] root. */
struct profile *push_trim(const struct profile *source, const struct settings *settings);

#endif
