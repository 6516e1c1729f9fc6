/*
 * Decides which frames of one profile are in the same function. The name is not enough, since two
 * files can each define `process`. Nor is a struct profile_function, because its file is that of
 * the line being run, which may be unknown, or a file that the function #includes.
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
	bool is_own_file; /* it is defined in `file`; if false, it may only #include that file */
	bool is_in_program;
};

/* It covers only the frames that occur in samples, and borrows from the profile. */
struct function_identities {
	const struct profile *profile;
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
