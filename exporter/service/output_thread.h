/* The thread that names closed windows, and hands them to the shipper and to the files. */
#ifndef EXPORTER_SERVICE_OUTPUT_THREAD_H
#define EXPORTER_SERVICE_OUTPUT_THREAD_H

#include "exporter/base/queue.h"
#include "exporter/model/window.h"
#include "exporter/service/captures.h"
#include "exporter/ship/store.h"
#include "shm/settings/settings.h"

/* Past this size the profile of the whole run takes no new stacks. */
#define RUN_PROFILE_MAX_BYTES ((size_t)256 << 20)

struct output_stage;
struct rules;
struct symbolizer;

struct output_config {
	const struct settings *settings;
	struct symbol_service *symbols;
	struct delivery *delivery; /* may be NULL */
	/* Gets a struct output_event at each step of each job. */
	struct queue *events;
	struct capture_stage *capture; /* may be NULL */
	struct store *store;           /* NULL: nothing outlives this process */
	bool summary;                  /* whether a job may ask for one */
	bool gives_hints;
	/* How far earlier exporters had got with this run. */
	struct checkpoint_summary committed;
};

struct output_job {
	struct cds_wfcq_node node;
	struct window *window;
	/* What the hosts that have not ended hold at its end; may be NULL. It goes to the server
	 * only when the window ends an interval, and into files only until they are written again.
	 */
	struct window *inuse;
	bool ends_interval;
	uint64_t interval_start_ns;
	struct checkpoint checkpoint; /* committed together with the window */
	bool flush;                   /* also write the files, and wait for the server */
	bool summary;                 /* also print the hottest functions, and list the files */
	bool needs_files; /* write them even if they would be the same: they may be gone */
	bool is_last;
	uint64_t deadline_ns; /* of that wait, on CLOCK_MONOTONIC */
	/* In place of all that: other work that needs names. It makes no event. */
	void (*side_task)(void *context, struct symbolizer *symbolizer, const struct rules *rules);
	void *side_context;
};

enum output_step {
	OUTPUT_HANDED_ON, /* in the order of the jobs */
	OUTPUT_FLUSHED,   /* later, for a flush */
};

/* For free(). */
struct output_event {
	struct cds_wfcq_node node;
	enum output_step step;
	uint64_t window_serial;
	struct error failure; /* empty when all was delivered */
};

/* What `config` points to is borrowed. Logs why it failed. */
int output_stage_new(const struct output_config *config, struct output_stage **out);
/* Finishes the jobs that are waiting, but does not wait for the server. */
void output_stage_free(struct output_stage *stage);

/* Never waits. Takes the job, which is from malloc, and what it holds. */
void output_stage_submit(struct output_stage *stage, struct output_job *job);
/* From this CLOCK_MONOTONIC time on, addresses go without names rather than wait for them. */
void output_stage_set_naming_deadline(struct output_stage *stage, uint64_t deadline_ns);

#endif
