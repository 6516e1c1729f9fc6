/* Deals with the small files that hosts leave beside the rings: logs their refusals and notices,
 * and removes old drafts and markers of a process limit. */
#ifndef EXPORTER_SOURCE_RINGS_FOLDER_MARKERS_H
#define EXPORTER_SOURCE_RINGS_FOLDER_MARKERS_H

#include "exporter/source/rings/ring_notices.h"
#include "shm/session/refusal.h"

/* Set the first three, which are borrowed, and zero the rest. */
struct folder_markers {
	int fd;
	const char *path;
	struct logged_notices *notices;
	bool logged_refusals[SESSION_REFUSAL_LIMIT]; /* by errno */
};

/* Whether a file of this name has something to log, and so is worth listing the folder for. */
bool folder_marker_is_news(const char *name);
/* For each name in the folder that is not a ring's. Returns whether it says that some process could
 * not make a ring. */
bool folder_markers_take(struct folder_markers *markers, const char *name);

#endif
