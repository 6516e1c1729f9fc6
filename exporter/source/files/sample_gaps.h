/* The times for which a replay's files lack some of a process's samples. A ring keeps spans in
 * lanes of their own, so a span can outlast its samples. */
#ifndef EXPORTER_SOURCE_FILES_SAMPLE_GAPS_H
#define EXPORTER_SOURCE_FILES_SAMPLE_GAPS_H

#include "exporter/base/interner.h"
#include "exporter/source/files/filter.h"

struct process_gaps {
	ARRAY(struct time_range); /* once finished: in order, and apart */
	uint64_t oldest_ns;       /* a little before its oldest sample; 0 without one */
	bool has_first_record;    /* of some lane */
	bool has_later_record;
};

/* All zeros is empty. */
struct sample_gaps {
	MAP(struct process_gaps) processes; /* by the id of the ring */
};

void sample_gaps_fini(struct sample_gaps *gaps);
/* Give it all the events of the files, and then call sample_gaps_finish(). */
struct sink sample_gaps_sink(struct sample_gaps *gaps);
void sample_gaps_finish(struct sample_gaps *gaps);
/* Whether any part of the span lies in a gap of its process. */
bool sample_gaps_touch(const struct sample_gaps *gaps, const struct event *span);

#endif
