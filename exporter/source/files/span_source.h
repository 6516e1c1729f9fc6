/* Emits the spans of a replay's files, each once, and only if the filter admits it. */
#ifndef EXPORTER_SOURCE_FILES_SPAN_SOURCE_H
#define EXPORTER_SOURCE_FILES_SPAN_SOURCE_H

#include "exporter/source/files/span_index.h"

struct span_source {
	const struct replay_inputs *inputs;
	const struct span_index *index; /* built from these inputs and this filter */
	const struct replay_filter *filter;
	struct time_range range;
	uint64_t shift_ns;
};

/* A span that lies partly within the range is emitted whole. */
void span_source_emit(const struct span_source *source, const struct sinks *sinks);

#endif
