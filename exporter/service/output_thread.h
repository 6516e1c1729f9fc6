/*
 * The thread that takes a live run's closed windows. It has the publisher name them, commits them
 * to the store, and passes their requests to the shipper. It reports each step to the mailbox.
 */
#ifndef EXPORTER_SERVICE_OUTPUT_THREAD_H
#define EXPORTER_SERVICE_OUTPUT_THREAD_H

#include "exporter/base/worker.h"
#include "exporter/service/captures.h"
#include "exporter/service/drain.h"
#include "exporter/service/mailbox.h"
#include "exporter/ship/delivery.h"
#include "exporter/ship/store.h"
#include "exporter/symbolize/rules/rules.h"
#include "exporter/symbolize/symbolizer.h"

struct output_thread;

/* What it points to is borrowed. */
struct output_config {
	const struct settings *settings;
	struct symbol_service *symbols;
	struct delivery *delivery;
	struct mailbox *mailbox;
	struct captures *captures;
	struct store *store;
	bool may_print_summary;
	bool gives_hints;
	struct checkpoint_summary committed; /* how far earlier exporters had got with this run */
};

/* After a window, also write the files and wait for the server. */
struct flush_order {
	bool prints_summary; /* the hottest functions, and the list of files */
	bool needs_files;    /* write them even if they would be the same, as they may be gone */
	bool is_last;
	uint64_t deadline_ns; /* CLOCK_MONOTONIC */
};

/* Other work that needs names. Put it first in the struct that holds the work's data. */
struct naming_job {
	struct job job;
	struct symbolizer *symbolizer;
	const struct rules *rules;
};

/* Logs why it failed. */
int output_thread_new(const struct output_config *config, struct output_thread **out);
/* Finishes the jobs that are waiting, but does not wait for the server. Accepts NULL. */
void output_thread_free(struct output_thread *thread);

/* These two never wait. The first takes what `closed` holds; `flush` may be NULL. */
void output_thread_submit(struct output_thread *thread, const struct closed_window *closed,
			  const struct flush_order *flush);
void output_thread_submit_job(struct output_thread *thread, struct naming_job *job,
			      void (*run)(struct job *job));

/* From this CLOCK_MONOTONIC time on, addresses go without names rather than wait for them. */
void output_thread_set_naming_deadline(struct output_thread *thread, uint64_t deadline_ns);

#endif
