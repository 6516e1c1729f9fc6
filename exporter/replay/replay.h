/*
 * Replays .rcap and .ring files into the outputs that a live run has. Warnings, such as for a
 * damaged chunk, go to the log. The program must call symbolizer_worker_entry first in main().
 */
#ifndef EXPORTER_REPLAY_REPLAY_H
#define EXPORTER_REPLAY_REPLAY_H

#include "exporter/output/publisher.h"
#include "exporter/source/files/filter.h"
#include "exporter/source/files/inputs.h"

struct replay_plan {
	const struct settings *settings;
	char *const *paths;
	size_t path_count;
	struct replay_filter filter;
	bool shift_to_now;
	bool delivers;                /* to the settings' server and .rcap outputs */
	bool keeps_run;               /* as one profile */
	const struct sink *span_sink; /* takes the spans that pass the filter; may be NULL */
	void (*progress)(void *context, uint64_t done_bytes, uint64_t all_bytes); /* may be NULL */
	void *context;
};

/* `out` gets the publisher, for publisher_free, if the plan keeps the run. Its run is finalized,
 * and it can take no more windows. It is set even when the server or a capture fails; after any
 * other error it is NULL. `error` names the file and the cause. */
int replay_run(const struct replay_plan *plan, struct publisher **out, struct error *error);

#endif
