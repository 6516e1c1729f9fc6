/* The source of the samples in a pprof file of any tool. */
#ifndef EXPORTER_SOURCE_PPROF_PPROF_SOURCE_H
#define EXPORTER_SOURCE_PPROF_PPROF_SOURCE_H

#include "exporter/model/diff_input.h"
#include "exporter/model/event.h"
#include "shm/base/error.h"

/* Adds the file's sample types to `input`, which has none yet, and its locations to the input's
 * profile. Then emits each sample as an EVENT_IMPORTED_SAMPLE. `error` omits the path. */
int pprof_source_emit(const char *path, struct diff_input *input, const struct sinks *sinks,
		      struct error *error);

#endif
