/* How a user's commands find that user's exporters: by their sessions, and by links beside those.
 */
#ifndef EXPORTER_SERVICE_CONTROL_REGISTRY_H
#define EXPORTER_SERVICE_CONTROL_REGISTRY_H

#include "exporter/base/interner.h"

/* Returns the link, for unlink() and free(). NULL when none is needed, or none could be made. */
char *registry_add(const char *folder);
/* Adds the folder of each live exporter, and removes the links of dead ones. */
void registry_find(struct interner *folders);

#endif
