/*
 * The marker by which a process that has reached its limit on processes asks other hosts to end
 * their helper threads, which count against the same limit. It is an empty file in the folder of
 * rings. It applies for a few minutes, to the processes of the same user in the same PID namespace.
 */
#ifndef SHM_SESSION_PROCESS_LIMIT_MARKER_H
#define SHM_SESSION_PROCESS_LIMIT_MARKER_H

#include "shm/base/clock.h"

#include <stdbool.h>

#define PROCESS_LIMIT_MARKER_LIFE_NS (300 * NS_PER_SECOND)

/* Safe anywhere. Replaces an old marker. False when the folder can't be written. */
bool process_limit_marker_create(const char *folder, uint64_t pid_namespace);
/* Safe anywhere. UINT64_MAX when there is none. */
uint64_t process_limit_marker_age_ns(const char *folder, uint64_t pid_namespace);

/* For the exporter. Does nothing to a file that is not a marker, or has not expired. */
void process_limit_marker_remove_if_old(int folder_fd, const char *name);

#endif
