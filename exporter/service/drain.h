/* Drains a folder's rings into windows, and decides when each is closed. It never waits. */
#ifndef EXPORTER_SERVICE_DRAIN_H
#define EXPORTER_SERVICE_DRAIN_H

#include "exporter/model/window.h"
#include "exporter/service/service.h"
#include "exporter/source/rings/checkpoint.h"
#include "exporter/source/rings/ring_folder.h"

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

struct drain;

struct drain_status {
	struct ring_folder *rings;
	/* How far the closed windows reach, those of earlier exporters included. */
	struct checkpoint_summary summary;
	unsigned uncommitted; /* windows that are closed, and wait for the output thread */
};

/* Carries on from the folder's checkpoint. `config` is borrowed. */
struct drain *drain_new(const struct service_config *config);
void drain_free(struct drain *drain);
const struct drain_status *drain_status(const struct drain *drain);
const struct window *drain_open_window(const struct drain *drain);
/* Whether closing a window now would give the outputs nothing new. */
bool drain_is_idle(const struct drain *drain);

/* Reads what is due. Returns whether it has closed a window, which the caller then owns. `next_ns`
 * is when to call again, on CLOCK_MONOTONIC. */
bool drain_poll(struct drain *drain, struct closed_window *closed, uint64_t *next_ns);
struct closed_window drain_close(struct drain *drain, enum close_reason reason);
/* To be called for each closed window, once the output thread has committed it. */
void drain_note_committed(struct drain *drain, uint64_t window_number);
/* After the last flush: tells the next exporter that this one ended normally. */
void drain_save_last_checkpoint(struct drain *drain);

#endif
