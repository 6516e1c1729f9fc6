/* What a request for /debug/pprof/profile asks for. */
#ifndef EXPORTER_CONTROL_PROFILE_QUERY_H
#define EXPORTER_CONTROL_PROFILE_QUERY_H

#include "shm/layout.h"
#include "shm/settings/settings.h"

#define PROFILE_DEFAULT_SECONDS 30 /* as Go's */
#define PROFILE_MAX_SECONDS 300

struct profile_query {
	uint64_t duration_ns;
	char app[SEGMENT_APP_BYTES]; /* "" for all */
};

int profile_query_read(const char *uri, struct profile_query *query, struct settings_error *error);

#endif
