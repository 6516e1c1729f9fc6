/* Splits a profile's samples by thread and time, for the outputs that show those. */
#ifndef EXPORTER_OUTPUT_FORMATS_ACTIVITY_H
#define EXPORTER_OUTPUT_FORMATS_ACTIVITY_H

#include "exporter/model/profile.h"
#include "exporter/model/timeline.h"

/* Threads and buckets count from 1; 0 is unknown. */
struct activity_part {
	uint32_t sample;
	uint32_t thread;
	uint32_t bucket;
	struct profile_values values;
};

struct activity {
	struct activity_part *parts; /* in the order of time; they add up to the whole profile */
	size_t part_count;
	char **thread_names; /* by thread, the unknown one included */
	uint32_t thread_count;
};

/* The profile need not have a timeline. */
void activity_init(struct activity *activity, const struct profile *profile);
void activity_fini(struct activity *activity);

/* A title for the profile: the name of the service with the most weight. */
const char *activity_title(const struct profile *profile);

#endif
