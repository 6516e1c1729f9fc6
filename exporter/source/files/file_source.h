/* Goes through the events of a replay's files: each once, and only those that a filter admits. */
#ifndef EXPORTER_SOURCE_FILES_FILE_SOURCE_H
#define EXPORTER_SOURCE_FILES_FILE_SOURCE_H

#include "exporter/capture/sample_decoder.h"
#include "exporter/replay/replay.h"
#include "exporter/source/files/inputs.h"
#include "exporter/source/files/reading_choice.h"
#include "shm/memory/reading.h"

struct walk_visitor {
	/* Before each chunk's events. -errno ends the walk, and must have filled in the error. May
	 * be NULL. */
	int (*chunk)(void *context, const struct chunk_header *header, uint64_t done_bytes);
	/* A process's `mark` numbers it from 1, or is 0 when its definition is lost. Returns false
	 * when the event lacked a definition. */
	bool (*event)(void *context, struct sample_decoder *decoder,
		      const struct decoded_event *event);
	void *context;
	uint64_t interval_ns; /* for the roles of snapshots; may be 0 */
	/* Gets memory figures. May be NULL. */
	void (*memory)(void *context, const struct segment_identity *identity,
		       struct memory_reading *reading);
	/* Gets the types of the filter's processes, whatever types, times and tags it admits. May
	 * be NULL. */
	unsigned *recorded_types;
};

struct walk_span {
	uint64_t from_ns;
	uint64_t to_ns; /* both included */
};

/* The filter's times, for these files. */
int walk_find_span(struct replay_inputs *inputs, const struct replay_filter *filter,
		   struct walk_span *span, struct error *error);
/* Of a booking that lies partly within `span`, the visitor gets that share. It gets the snapshots
 * within `span`, and the last one even if that came before. */
int walk_events(struct replay_inputs *inputs, const struct replay_filter *filter,
		struct walk_span span, const struct walk_visitor *visitor, struct error *error);

#endif
