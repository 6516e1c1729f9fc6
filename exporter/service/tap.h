/* A second window that gets copies of the samples for a while, and leaves the first as it is. */
#ifndef EXPORTER_SERVICE_TAP_H
#define EXPORTER_SERVICE_TAP_H

#include "exporter/model/window.h"

/* Its value is the PID, a space, and the start of the ring's id. */
#define TAP_LABEL_HOST "ringprof_host"

/* Set the first four fields, and zero the rest. */
struct tap {
	struct window *window;
	char app[SEGMENT_APP_BYTES]; /* "" for all */
	bool labels_hosts;
	unsigned types; /* that it takes */
	struct tap_source *sources;
};

/* Leaves the window to the caller. */
void tap_fini(struct tap *tap);
bool tap_admits(const struct tap *tap, const struct source *source);
/* Takes what a window_observer is given. */
void tap_add(struct tap *tap, struct source *source, const struct window_entry *entry);

#endif
