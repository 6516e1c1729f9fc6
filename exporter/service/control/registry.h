/*
 * Lets commands find the user's running exporters. They look in the runtime folders for sessions,
 * and for the symbolic links that exporters of other folders put there.
 */
#ifndef EXPORTER_SERVICE_CONTROL_REGISTRY_H
#define EXPORTER_SERVICE_CONTROL_REGISTRY_H

#include "exporter/base/interner.h"

/* Links to `folder` from a runtime folder. Returns the link's path, for unlink() and free(), or
 * NULL when none is needed or none could be made. */
char *registry_add(const char *folder);
/* Adds the folder of each running exporter, and removes the links of ended ones. */
void registry_find(struct interner *folders);
/* Adds the folder of each session that has a running host, with or without an exporter. */
void registry_find_sessions(struct interner *folders);

#endif
