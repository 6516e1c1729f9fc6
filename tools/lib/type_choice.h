/* Pairs up the sample types of two inputs that can be compared, and chooses the pair to show. */
#ifndef TOOLS_LIB_TYPE_CHOICE_H
#define TOOLS_LIB_TYPE_CHOICE_H

#include "exporter/model/diff_input.h"

/* Before and after, in one unit. */
struct type_pair {
	const struct sample_type *sides[2];
};

struct type_choice {
	struct type_pair *pairs; /* for free(), also after a failure */
	size_t count;
	size_t chosen;
};

/* `wanted` is the value of --type, or NULL. Returns an exit status, after a message if it is not 0.
 */
int type_choice_make(struct type_choice *choice, const struct diff_input inputs[2],
		     char *const paths[2], const char *wanted);

#endif
