/* Tells the user what hosts have to say, each thing once however many hosts say it. */
#ifndef EXPORTER_SOURCE_RINGS_RING_NOTICES_H
#define EXPORTER_SOURCE_RINGS_RING_NOTICES_H

#include "exporter/base/interner.h"

struct host;

/* All zeros is ready for use. */
struct said_notices {
	unsigned counters; /* a bit for each enum segment_counter */
	struct interner texts;
};

void said_notices_fini(struct said_notices *said);
/* Returns whether the text is new, and so for the caller to say. */
bool said_notices_add(struct said_notices *said, const char *text);

/* After each poll: the ring's new notices, and a warning for each counter that has left 0, and for
 * a request that goes unserved. */
void host_notices_say(struct host *host);

#endif
