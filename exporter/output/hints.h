/* When over a tenth of a service's profile has no stack or no name, says the likely cause and the
 * cure in one line. */
#ifndef EXPORTER_OUTPUT_HINTS_H
#define EXPORTER_OUTPUT_HINTS_H

#include "exporter/model/profile.h"

/* What has been said. All zeros is ready for use. */
struct hints {
	struct interner said;
};

/* Logs those that are new, as warnings. */
void hints_say(struct hints *hints, const struct profile *profile);
void hints_fini(struct hints *hints);

#endif
