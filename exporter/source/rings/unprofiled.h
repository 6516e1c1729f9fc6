/*
 * Compares the profile of `ringprof run` with the CPU time of its command. What no ring covers
 * becomes [not profiled], and the user is told which program is likely to have used it.
 *
 * That time is written as a record into a small ring of our own, so that it reaches captures,
 * checkpoints and every other reader just as a host's records do.
 */
#ifndef EXPORTER_SOURCE_RINGS_UNPROFILED_H
#define EXPORTER_SOURCE_RINGS_UNPROFILED_H

#include "exporter/source/rings/ring_folder.h"

struct unprofiled;

/* `settings`, borrowed, are the command's. `is_resumed`: an earlier exporter has accounted for the
 * time until now. */
struct unprofiled *unprofiled_new(const struct settings *settings, const char *folder, pid_t owner,
				  pid_t command, bool is_resumed);
void unprofiled_free(struct unprofiled *unprofiled);

/* After a poll of the rings. Now and then looks for programs without one, since they can't be named
 * once they have gone. Returns when to call again at the latest, on CLOCK_MONOTONIC. */
uint64_t unprofiled_watch(struct unprofiled *unprofiled, struct ring_folder *rings);
/* Call it just before a window is closed. */
void unprofiled_account(struct unprofiled *unprofiled, struct ring_folder *rings);

#endif
