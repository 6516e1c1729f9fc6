/* Drains a folder's rings into windows, and decides when each is closed. It never waits. */
#ifndef EXPORTER_SERVICE_DRAIN_H
#define EXPORTER_SERVICE_DRAIN_H

#include "exporter/service/window_clock.h"
#include "exporter/sink/window_sink.h"
#include "exporter/source/rings/checkpoint.h"
#include "exporter/source/rings/ring_folder.h"
#include "exporter/source/rings/unprofiled.h"
#include "shm/settings/settings.h"

enum close_reason {
	CLOSE_DUE,
	CLOSE_EARLY, /* it is large, or rings are filling up */
	CLOSE_FLUSH,
	CLOSE_RELEASE,  /* a flush, which is the last if no host is left */
	CLOSE_LAST,     /* of this exporter */
	CLOSE_FOR_GOOD, /* and no other exporter will read these hosts */
};

/* What goes to the output thread. An interval is one window, or several if some closed before they
 * were due. */
struct closed_window {
	uint64_t number;
	struct window *window;
	/* What the running hosts hold at its end; may be NULL. A server gets that only when the
	 * window ends an interval. */
	struct window *running_heaps;
	bool ends_interval;
	uint64_t interval_start_ns;
	struct checkpoint checkpoint; /* committed together with the window */
};

/* Other files may read it, and set `unprofiled`. It must stay in place. */
struct drain {
	struct ring_folder *rings;
	struct unprofiled *unprofiled; /* owned; NULL unless `ringprof run` has a command */
	struct window_sink windows;
	struct checkpoint_summary summary;
	unsigned uncommitted;       /* windows that are closed, and wait for the output thread */
	uint64_t interval_start_ns; /* 0 until a window has closed within this interval */

	int folder_fd;
	uint64_t interval_ns;
	bool keeps_timeline;
	struct window_clock clock;
	uint64_t close_due_ns;
	uint64_t max_dead_bytes;
};

/* Carries on from the folder's checkpoint. `summary` is then how far earlier exporters had got. All
 * is borrowed. */
void drain_init(struct drain *drain, const struct settings *settings, int folder_fd,
		const char *path, pid_t owner);
void drain_fini(struct drain *drain);

/* Reads what is due. Returns whether it has closed a window, which the caller then owns. `next_ns`
 * is when to call again, on CLOCK_MONOTONIC. */
bool drain_poll(struct drain *drain, struct closed_window *closed, uint64_t *next_ns);
struct closed_window drain_close(struct drain *drain, enum close_reason reason);
/* To be called for each closed window, once the output thread has committed it. */
void drain_note_committed(struct drain *drain, uint64_t window_number);
/* After the last flush: tells the next exporter that this one ended normally. */
void drain_save_last_checkpoint(struct drain *drain);

#endif
