/* The source of a replay's events. It emits each event of the files once, however they overlap, and
 * only if a filter admits it. */
#ifndef EXPORTER_SOURCE_FILES_FILE_SOURCE_H
#define EXPORTER_SOURCE_FILES_FILE_SOURCE_H

#include "exporter/source/files/filter.h"
#include "exporter/source/files/inputs.h"

struct file_source {
	struct replay_inputs *inputs;
	const struct replay_filter *filter; /* may be NULL */
	struct time_range range;
	uint64_t shift_ns;    /* added to every time that is emitted, modulo 2^64 */
	uint64_t interval_ns; /* for READING_OF_INTERVAL; may be 0 */

	/* Called before the events of each chunk of samples, with the time in its middle. It can
	 * stop the replay by returning -errno, having filled in the error. May be NULL. */
	int (*before_chunk)(void *context, uint64_t middle_ns, uint64_t done_bytes);
	void *context;

	/* A result: the types that the filter's processes recorded, whatever else it leaves out. */
	unsigned recorded_types;
	/* A result: some spans that the filter would choose have no record, because of a flood. */
	bool has_thinned_spans;
};

/* Sets `range` from the filter's times. */
int file_source_find_range(struct file_source *source, struct error *error);
/* Of a wait, or of [lost] or [unsampled] weight, that lies partly within the range, it emits that
 * share. It emits the heap readings within the range, and the final ones even if they came before.
 * Spans come after all else. */
int file_source_emit(struct file_source *source, const struct sinks *sinks, struct error *error);

#endif
