/* Which processes, threads and tags a replay lets through. */
#ifndef EXPORTER_SOURCE_FILES_FILTER_H
#define EXPORTER_SOURCE_FILES_FILTER_H

#include "exporter/capture/sample_decoder.h"
#include "exporter/replay/replay.h"

bool filter_admits_process(const struct replay_filter *filter,
			   const struct segment_identity *identity);
/* All but the time. `source` is the thread's. */
bool filter_admits(const struct replay_filter *filter, const struct source *source,
		   const struct decoded_thread *thread);

#endif
