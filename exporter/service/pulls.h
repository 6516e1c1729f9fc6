/* The inside of a struct live, and the errands that other threads hand to the drain thread. */
#ifndef EXPORTER_SERVICE_PULLS_H
#define EXPORTER_SERVICE_PULLS_H

#include "exporter/service/alloc_totals.h"
#include "exporter/service/mailbox.h"

#include <urcu/list.h>

struct live {
	const struct settings *settings;
	int stop_fd;
	struct queue inbox;
	_Atomic int errand_count;
	struct live_view *_Atomic view; /* freed through RCU */
	_Atomic uint64_t view_asked_ns;
	_Atomic uint64_t drain_busy_since_ns;  /* or 0 */
	_Atomic uint64_t output_busy_since_ns; /* with no window handed on; or 0 */

	/* The drain thread's own. */
	struct window_observer observer;
	struct source_tally tallies[PROFILE_INUSE];
	struct cds_list_head flushes, taps;
	unsigned windows_waiting;
	struct new_allocs *new_allocs;
	uint64_t new_allocs_window; /* the serial of the one that was open at the last hand-over */

	struct alloc_totals alloc_totals; /* the output thread's */
};

/* Takes on new errands and ends those that are due. Returns whether it has read the rings. */
bool live_errands_work(struct live *live, struct drain_stage *drain, struct output_stage *output,
		       uint64_t *next_ns, bool *wants_flush);
void live_errands_observe(struct live *live, struct source *source,
			  const struct window_entry *entry);
void live_errands_drop(struct live *live);

#endif
