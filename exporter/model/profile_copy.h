/* Copies samples or locations from one profile to another, with only what they refer to. */
#ifndef EXPORTER_MODEL_PROFILE_COPY_H
#define EXPORTER_MODEL_PROFILE_COPY_H

#include "exporter/model/profile.h"

/* `is_wanted` is by sample id, or NULL for all. */
void profile_copy_samples(struct profile *target, const struct profile *source,
			  const bool *is_wanted);

struct location_copier {
	struct profile *target;
	const struct profile *source;
	size_t max_string_bytes; /* longer names and paths are cut */
	uint32_t max_lines;      /* see location_kept_line() */
	/* By id in the source: the id in the target + 1, or 0 until it is copied. The caller
	 * allocates and frees it. */
	uint32_t *ids;
};

/* Returns the location's id in the target. */
uint32_t profile_copy_location(const struct location_copier *copier, uint32_t id);

/* The line at `position` once a location is cut to `max_lines`. We keep the innermost inlined
 * functions, and the real function around them. */
static inline struct profile_line location_kept_line(const struct profile_location *location,
						     uint32_t position, uint32_t max_lines)
{
	return location->lines[position == max_lines - 1 ? location->line_count - 1 : position];
}

#endif
