#include "exporter/service/output_thread.h"

#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/base/random.h"
#include "exporter/output/formats/summary.h"
#include "exporter/output/publisher.h"
#include "exporter/ship/batch.h"
#include "exporter/ship/shipper.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SUMMARY_ROWS 10

struct output_thread {
	struct output_config config;
	struct worker_thread worker;
	struct symbolizer *symbolizer;
	struct rules *rules; /* NULL without any */
	struct publisher *publisher;
	bool keeps_run;
	struct shipper *shipper; /* NULL without a server */
	struct batch *batch;     /* the requests of the window at hand, or NULL */
	bool files_are_current;
	unsigned shown_unknown_types; /* when the run was last shown */
};

struct window_job {
	struct job job;
	struct output_thread *thread;
	struct closed_window closed;
	bool is_flush;
	struct flush_order flush;
};

/* A flush that waits for the shipper. */
struct flush_report {
	struct mailbox *mailbox;
	uint64_t window_number;
	struct error failure; /* empty while all is well */
	const char *suffix;   /* follows "wrote FILE"; NULL when files are not listed */
};

static void add_to_batch(void *context, struct request *request)
{
	struct output_thread *thread = context;

	if (!thread->batch)
		thread->batch = batch_new();
	batch_add(thread->batch, request);
}

static void commit(struct output_thread *thread, const struct window_job *job)
{
	const struct closed_window *closed = &job->closed;
	bool has_samples = !window_is_empty(closed->window);
	/* A run that is about to be shown gets its hints as a whole, after its summary. */
	bool gives_hints = thread->config.gives_hints && !(job->is_flush && thread->keeps_run);

	publisher_add_window(thread->publisher, closed->window, random_number(), gives_hints);
	if (closed->ends_interval && closed->running_heaps)
		publisher_send_heap(thread->publisher, closed->running_heaps,
				    closed->interval_start_ns, random_number());
	if (has_samples || (closed->window->trace && trace_has_spans(closed->window->trace)))
		thread->files_are_current = false;
	captures_sync(thread->config.captures);
	store_commit(thread->config.store, &closed->checkpoint, has_samples, thread->batch);
	if (thread->batch)
		shipper_submit_batch(thread->shipper, thread->batch);
	thread->batch = NULL;
}

static void report_file(void *context, const char *path, const char *description, int result)
{
	struct flush_report *report = context;

	if (result < 0) {
		error_set(&report->failure, result, "can't write %s: %s", path, strerror(-result));
		log_message(LOG_ERROR, "%s", report->failure.text);
	} else if (report->suffix) {
		log_result("wrote %s%s", description, report->suffix);
	} else {
		log_message(LOG_INFO, "wrote %s", description);
	}
}

static void print_summary(const struct profile *run)
{
	AUTO_FREE char *text = NULL;
	size_t size = 0;
	FILE *stream = open_memstream(&text, &size);

	if (!stream)
		memory_exhausted();
	summary_print(stream, run, SUMMARY_ROWS);
	if (fclose(stream) == 0)
		log_print(text, size);
}

static void show_run(struct output_thread *thread, const struct window_job *job,
		     struct flush_report *report)
{
	const struct window *heaps = job->closed.running_heaps;
	const struct profile *run = publisher_profile(thread->publisher);
	bool shows_running_heaps = heaps && heaps->samples.count;

	publisher_finalize_run(thread->publisher, heaps, 0);
	if (job->flush.prints_summary)
		print_summary(run);
	if (thread->config.gives_hints)
		publisher_give_hints(thread->publisher);
	/* The user may have moved the files by now, and would not expect the same ones back. */
	if (thread->files_are_current && !job->flush.needs_files && !shows_running_heaps &&
	    run->unknown_types == thread->shown_unknown_types)
		return;
	thread->shown_unknown_types = run->unknown_types;
	thread->files_are_current =
		publisher_write_files(thread->publisher, report_file, report) == 0 &&
		!shows_running_heaps;
}

/* May run on the shipper's thread. */
static void end_flush(void *context, const char *failure)
{
	AUTO_FREE struct flush_report *report = context;

	mailbox_report(report->mailbox, MESSAGE_FLUSHED, report->window_number,
		       report->failure.text[0] ? report->failure.text : failure);
}

static void flush(struct output_thread *thread, const struct window_job *job)
{
	struct flush_report *report = MEMORY_NEW(flush_report, thread->config.mailbox,
						 .window_number = job->closed.number);

	if (job->flush.prints_summary)
		report->suffix = job->flush.is_last ? "" : " so far";
	if (thread->keeps_run)
		show_run(thread, job, report);
	captures_flush(thread->config.captures, job->flush.deadline_ns, report->suffix,
		       &report->failure);
	if (thread->shipper)
		shipper_flush(thread->shipper, job->flush.deadline_ns, end_flush, report);
	else
		end_flush(report, NULL);
}

static void run_window_job(struct job *base)
{
	struct window_job *job = (struct window_job *)base;

	commit(job->thread, job);
	window_free(job->closed.window);
	checkpoint_fini(&job->closed.checkpoint);
	mailbox_report(job->thread->config.mailbox, MESSAGE_COMMITTED, job->closed.number, NULL);
	if (job->is_flush)
		flush(job->thread, job);
	window_free(job->closed.running_heaps);
	free(job);
}

static void add_lost(struct naming_target *run, const char *app, enum profile_type type,
		     uint64_t weight)
{
	struct profile *profile = run->profile;
	uint32_t location = profile_add_marker(profile, marker_name(MARKER_LOST));
	struct sample_key key = {.stack = profile_add_stack(profile, &location, 1), .type = type};
	struct profile_label service;

	service.key = profile_add_string(profile, LABEL_SERVICE_NAME);
	service.value = profile_add_string(profile, app ? app : "unknown");
	key.label_set = profile_add_label_set(profile, &service, 1);
	naming_target_add(run, key, (struct profile_values){.weight = weight});
}

/* Takes over the part of the run that earlier exporters had committed. */
static void resume_run(const struct output_config *config, struct naming_target *run)
{
	struct checkpoint_summary restored = store_keep_run(config->store, run, &config->committed);

	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++) {
		const struct measure *measure = measure_weight(type);
		uint64_t lost = config->committed.weights[type] - restored.weights[type];

		if (!lost)
			continue;
		log_message(
			LOG_WARNING,
			"files will show %s (%s) as [lost]: the last exporter left no copy of it",
			measure_format(measure, (double)lost).text, measure->name);
		add_lost(run, config->settings->app, type, lost);
	}
}

int output_thread_new(const struct output_config *config, struct output_thread **out)
{
	const struct settings *settings = config->settings;
	struct output_thread *thread = memory_zeroed(1, sizeof *thread);
	int result = 0;

	thread->config = *config;
	thread->symbolizer = symbolizer_new(config->symbols);
	thread->rules = rules_new(settings);
	thread->keeps_run = publisher_has_files(settings) || config->may_print_summary;
	thread->publisher = publisher_new(&(struct publisher_config){
		.settings = settings,
		.symbolizer = thread->symbolizer,
		.rules = thread->rules,
		.keeps_run = thread->keeps_run,
		.send = settings->server ? add_to_batch : NULL,
		.context = thread,
		.sends_final_readings = true,
	});
	if (thread->keeps_run)
		resume_run(config, publisher_run(thread->publisher));
	if (settings->server)
		result = shipper_new(settings, store_spool(config->store), config->delivery,
				     &thread->shipper);
	if (result == 0 && (result = worker_thread_start(&thread->worker, "ringprof-output")) < 0)
		log_message(LOG_ERROR, "can't start the output thread: %s", strerror(-result));
	if (result < 0)
		output_thread_free(thread);
	else
		*out = thread;
	return result;
}

void output_thread_free(struct output_thread *thread)
{
	if (!thread)
		return;
	worker_thread_stop(&thread->worker, UINT64_MAX);
	shipper_free(thread->shipper);
	publisher_free(thread->publisher);
	symbolizer_free(thread->symbolizer);
	rules_free(thread->rules);
	free(thread);
}

void output_thread_submit(struct output_thread *thread, const struct closed_window *closed,
			  const struct flush_order *flush)
{
	struct window_job *job = MEMORY_NEW(window_job, .thread = thread, .closed = *closed,
					    .is_flush = flush != NULL);

	if (flush)
		job->flush = *flush;
	worker_thread_submit(&thread->worker, &job->job, run_window_job);
}

void output_thread_submit_job(struct output_thread *thread, struct naming_job *job,
			      void (*run)(struct job *job))
{
	job->symbolizer = thread->symbolizer;
	job->rules = thread->rules;
	worker_thread_submit(&thread->worker, &job->job, run);
}

void output_thread_set_naming_deadline(struct output_thread *thread, uint64_t deadline_ns)
{
	symbolizer_set_deadline(thread->symbolizer, deadline_ns);
	captures_set_naming_deadline(thread->config.captures, deadline_ns);
}
