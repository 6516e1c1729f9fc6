/* When over a tenth of a service's profile has no stack or no name, logs the likely cause and
 * the remedy in one line. */
#ifndef EXPORTER_OUTPUT_HINTS_H
#define EXPORTER_OUTPUT_HINTS_H

#include "exporter/model/profile.h"

/* The hints that have been logged. All zeros is ready for use. */
struct hints {
	struct interner logged;
};

/* Logs those that are new, as warnings. */
void hints_log(struct hints *hints, const struct profile *profile);
void hints_fini(struct hints *hints);

#endif
