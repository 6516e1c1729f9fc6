/*
 * Which frames of one profile are the same function. A name does not say, since two files can each
 * have a `process`. Nor does a struct profile_function, whose file is that of the line being run:
 * it may be unknown, or one that the function includes.
 */
#ifndef EXPORTER_MODEL_FUNCTION_IDENTITY_H
#define EXPORTER_MODEL_FUNCTION_IDENTITY_H

#include "exporter/model/profile.h"

/* Paths are normalized, and "" when unknown. */
struct distinct_function {
	const char *name;
	const char *file;
	const char *module; /* one of those that hold its code */
	uint32_t start_line;
	bool is_own_file; /* false if `file` may be just one that it includes */
	bool is_in_program;
};

/* It covers the frames that samples have, and borrows from the profile. */
struct function_identities {
	struct distinct_function *functions;
	uint32_t count;
	size_t *first_frames; /* by location: where its lines start in `ids` */
	uint32_t *ids;        /* indexes into `functions` */
	struct interner paths;
};

void function_identities_init(struct function_identities *identities,
			      const struct profile *profile);
void function_identities_fini(struct function_identities *identities);

#endif
