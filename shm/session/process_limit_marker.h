/*
 * How a process that has met its limit on processes and threads asks the others to end their helper
 * threads, which count against the same limit. It leaves an empty file in the folder of rings. The
 * mark holds for processes of its user in its PID namespace, and for a few minutes.
 */
#ifndef SHM_SESSION_PROCESS_LIMIT_MARKER_H
#define SHM_SESSION_PROCESS_LIMIT_MARKER_H

#include "shm/base/clock.h"

#include <stdbool.h>

#define PROCESS_LIMIT_MARKER_LIFE_NS (300 * NS_PER_SECOND)

/* Safe anywhere. Replaces an old mark. False when the folder is out of reach. */
bool process_limit_marker_create(const char *folder, uint64_t pid_namespace);
/* Safe anywhere. UINT64_MAX when there is none. */
uint64_t process_limit_marker_age_ns(const char *folder, uint64_t pid_namespace);

/* For the exporter. Does nothing to a file that is no mark, or still holds. */
void process_limit_marker_remove_if_old(int folder_fd, const char *name);

#endif
