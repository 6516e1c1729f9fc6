/* Logs what hosts have to report, each thing once however many hosts report it. */
#ifndef EXPORTER_SOURCE_RINGS_RING_NOTICES_H
#define EXPORTER_SOURCE_RINGS_RING_NOTICES_H

#include "exporter/base/interner.h"
#include "exporter/source/rings/ring.h"

/* What has been logged for all the hosts of a folder. All zeros is ready for use. */
struct logged_notices {
	unsigned counters; /* a bit for each enum segment_counter */
	bool unknown_type;
	struct interner texts;
};

void logged_notices_fini(struct logged_notices *logged);
/* Returns whether the text is new, in which case the caller logs it. */
bool logged_notices_add(struct logged_notices *logged, const char *text);

/* Set `logged`, and zero the rest. */
struct ring_notices {
	struct logged_notices *logged;
	uint32_t read_count;
	uint64_t asked_at_cpu_ns; /* the host's CPU clock when a request was first seen waiting, or
				     0 */
	bool ignores_request;     /* of `ringprof set` */
};

/* After each poll. Logs the ring's new notices, and warns of each counter that is no longer 0 and
 * of a request that the host has not served. `lacks_task_files`: see task_files.h. */
void ring_notices_log(struct ring_notices *notices, const struct ring *ring, bool lacks_task_files);
void ring_notices_log_unknown_type(struct ring_notices *notices, const struct ring *ring);

#endif
