/* Gives windows their times of day: whole milliseconds that never overlap, whatever the clock does.
 */
#ifndef EXPORTER_SERVICE_WINDOW_CLOCK_H
#define EXPORTER_SERVICE_WINDOW_CLOCK_H

#include <stdint.h>

struct window_clock {
	uint64_t last_end_ns; /* CLOCK_REALTIME */
	uint64_t opened_ns;   /* CLOCK_MONOTONIC */
};

/* No window will start before `not_before_ns`. */
void window_clock_init(struct window_clock *clock, uint64_t real_ns, uint64_t monotonic_ns,
		       uint64_t not_before_ns);
/* Closes the open window now, and opens the next. */
void window_clock_close(struct window_clock *clock, uint64_t real_ns, uint64_t monotonic_ns,
			uint64_t *start_ns, uint64_t *end_ns);

#endif
