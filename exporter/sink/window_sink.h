/* The sink that fills a live run's windows. */
#ifndef EXPORTER_SINK_WINDOW_SINK_H
#define EXPORTER_SINK_WINDOW_SINK_H

#include "exporter/model/window.h"

struct window_sink {
	struct sink sink;
	struct window *window; /* gets everything, but of the heap only final readings */
	/* Gets the readings of hosts that are still running, while the caller asks for those. They
	 * are kept apart because the next ones replace them. */
	struct window *running_heaps;
};

/* It must then stay in place. The caller owns the windows, and sets them before any event comes. */
void window_sink_init(struct window_sink *windows);

#endif
