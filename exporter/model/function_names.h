/*
 * Gives each function of a profile, or of two that are compared, the name that all outputs show.
 * Where several share a name, each also gets a "place": the shortest end of its path that is
 * unique among them, as in "process (billing.py)". The path is that of its source file, or else of
 * its module.
 */
#ifndef EXPORTER_MODEL_FUNCTION_NAMES_H
#define EXPORTER_MODEL_FUNCTION_NAMES_H

#include "exporter/model/function_identity.h"

struct named_function {
	struct distinct_function identity;
	const char *place; /* NULL when it needs none, or none is unique */
	const char *text;  /* the name, with the place */
};

/* It borrows from the profiles, whose samples must not change meanwhile. */
struct function_names {
	struct named_function *functions;
	uint32_t count;
	struct function_identities sides[2];
	uint32_t *second_ids; /* maps an id in sides[1] to `functions`. Ids in sides[0] map to
				 themselves */
};

void function_names_init(struct function_names *names, const struct profile *profile);
/* A function that both have gets one id. `before` is side 0. */
void function_names_init_pair(struct function_names *names, const struct profile *before,
			      const struct profile *after);
void function_names_fini(struct function_names *names);

/* An index into `functions`, for one line of a location that some sample has. */
uint32_t function_names_id(const struct function_names *names, size_t side, uint32_t location,
			   uint32_t line);

struct function_ids {
	ARRAY(uint32_t);
};

/* Replaces `ids` with those of a sample's functions, leaf first and inlined ones included. */
void function_names_of_sample(const struct function_names *names, size_t side, uint32_t sample,
			      struct function_ids *ids);
/* Like text_shortened() of the name with its place, which may be NULL. The name is cut first. */
char *function_name_shortened(const char *name, const char *place, size_t columns);

#endif
