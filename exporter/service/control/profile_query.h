/* What a request for a profile under /debug/pprof asks for. */
#ifndef EXPORTER_SERVICE_CONTROL_PROFILE_QUERY_H
#define EXPORTER_SERVICE_CONTROL_PROFILE_QUERY_H

#include "exporter/model/measure.h"
#include "shm/base/error.h"

#include "shm/ring/layout.h"
#include <stdint.h>

#define PROFILE_DEFAULT_SECONDS 30 /* as Go's */
#define PROFILE_MAX_SECONDS 300

struct profile_query {
	const struct measure *measure; /* that the profile opens with */
	uint64_t duration_ns;
	char app[SEGMENT_APP_BYTES]; /* "" for all */
};

int profile_query_read(const char *uri, enum profile_type type, struct profile_query *query,
		       struct error *error);

#endif
