/* Finds the folders that hold the rings of running programs, and captures what is in them. */
#ifndef TOOLS_LIB_RING_FOLDERS_H
#define TOOLS_LIB_RING_FOLDERS_H

#include "exporter/base/interner.h"
#include "shm/settings/settings.h"

/* Adds the paths of the user's folders: RINGPROF_SIDECAR if that is set, or else all of them. */
void ring_folders_find(struct interner *folders);

/* Returns a descriptor of a capture of what the folder's rings hold now, or -errno. */
int ring_folders_capture(const struct settings *settings, const char *folder);

#endif
