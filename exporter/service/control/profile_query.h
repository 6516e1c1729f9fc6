/* Parses the query string of a request under /debug/pprof. */
#ifndef EXPORTER_SERVICE_CONTROL_PROFILE_QUERY_H
#define EXPORTER_SERVICE_CONTROL_PROFILE_QUERY_H

#include "exporter/model/measure.h"
#include "shm/base/error.h"
#include "shm/ring/layout.h"

#include <stdint.h>

#define PROFILE_DEFAULT_SECONDS 30 /* as Go's */
#define PROFILE_MAX_SECONDS 300

struct profile_query {
	const struct measure *measure; /* the profile's default sample type */
	uint64_t duration_ns;
	char app[SEGMENT_APP_BYTES]; /* "" for all */
};

/* Whether a request without `seconds` is answered at once, as Go does for memory: with a gauge's
 * reading, or with the totals so far. */
static inline bool profile_query_is_instant(enum profile_type type)
{
	return profile_type_table[type].is_gauge || profile_type_table[type].weighs_bytes;
}

int profile_query_read(const char *uri, enum profile_type type, struct profile_query *query,
		       struct error *error);

#endif
