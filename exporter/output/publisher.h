/*
 * Takes closed windows, of a live run or of a replay, and names them. From them it makes the
 * requests for a server, and one profile of the whole run for files and the summary. For one thread
 * at a time; calls can take seconds.
 */
#ifndef EXPORTER_OUTPUT_PUBLISHER_H
#define EXPORTER_OUTPUT_PUBLISHER_H

#include "exporter/output/files/output.h"
#include "exporter/output/formats/push.h"
#include "exporter/symbolize/naming.h"

/* Past this size the profile of the whole run takes no new stacks. */
#define RUN_PROFILE_MAX_BYTES ((size_t)256 << 20)

struct publisher;

/* What it points to is borrowed. */
struct publisher_config {
	const struct settings *settings;
	struct symbolizer *symbolizer;
	const struct rules *rules; /* may be NULL */
	bool keeps_run;
	push_callback *send; /* takes each request; NULL without a server */
	void *context;
	/* Whether a window's final heap readings go to the server too, with those of its interval.
	 * A replay's source puts them among those already. */
	bool sends_final_readings;
};

struct publisher *publisher_new(const struct publisher_config *config);
void publisher_free(struct publisher *publisher);

/* Adds the window to the run, and sends its samples but for the live heap. `nonce` is as for
 * push_encode. With `gives_hints`, it warns of the gaps in what it sends. */
void publisher_add_window(struct publisher *publisher, const struct window *window, uint64_t nonce,
			  bool gives_hints);
/* Ends an interval by sending the live heap: these readings, and any final ones since the last
 * call. The server is told `time_ns`, or if that is 0 the window's start. */
void publisher_send_heap(struct publisher *publisher, const struct window *readings,
			 uint64_t time_ns, uint64_t nonce);

/* The whole run so far, with its live heap not yet merged. Only if it keeps the run. */
struct naming_target *publisher_run(struct publisher *publisher);
/* Makes the run's profile ready to show, until the next window is added. `running_heaps`, which may
 * be NULL, has the readings of the hosts that still run. The caller may know of further
 * `unknown_types`, which are then left out rather than shown as 0. */
void publisher_finalize_run(struct publisher *publisher, const struct window *running_heaps,
			    unsigned unknown_types);
/* Frees the publisher, all but the run's profile, which it returns. */
struct profile *publisher_take_run(struct publisher *publisher);
/* These three use the run's profile as it was last finalized. */
const struct profile *publisher_profile(const struct publisher *publisher);
void publisher_give_hints(struct publisher *publisher);
/* Writes all the outputs but captures. Returns the last error, or 0. */
int publisher_write_files(const struct publisher *publisher, output_report *report, void *context);

/* Whether the settings have outputs for publisher_write_files. */
bool publisher_has_files(const struct settings *settings);

#endif
