#include "exporter/service/output_thread.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/output/files/output.h"
#include "exporter/output/formats/hot_table.h"
#include "exporter/output/formats/push.h"
#include "exporter/output/hints.h"
#include "exporter/ship/shipper.h"
#include "exporter/symbolize/naming.h"
#include "shm/base/clock.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>
#include <urcu/compiler.h>
#include <xxhash.h>

#define SUMMARY_ROWS 10

struct output_stage {
	struct output_config config;
	struct queue jobs;
	struct cds_wfcq_node stop; /* queued like a job */
	pthread_t thread;
	bool thread_started;
	struct symbolizer *symbolizer;
	struct rules *rules;     /* NULL without any */
	struct shipper *shipper; /* NULL without a server */
	struct profile *run;     /* NULL when nothing needs the whole run */
	struct label_table run_labels;
	unsigned known_types, unknown_types; /* of the run's windows */
	/* What is in use in this interval, or NULL. It is sent at one go, since a process that ends
	 * early may leave its blocks to a child, or to a new start. */
	struct profile *inuse;
	struct label_table inuse_labels;
	struct hints hints;
	bool files_current; /* they hold all the samples of `run` */
};

struct shipper_wait {
	struct queue *events;
	struct output_event *event;
};

static uint64_t random_nonce(void)
{
	uint64_t seed[2] = {clock_ns(CLOCK_REALTIME), (uint64_t)getpid()};
	uint64_t nonce;

	if (getrandom(&nonce, sizeof nonce, GRND_NONBLOCK) == sizeof nonce)
		return nonce;
	return XXH3_64bits(seed, sizeof seed);
}

/* NULL when the profiles, which may be NULL, have no weight. */
static struct batch *encode_batch(const struct settings *settings, const struct profile *window,
				  const struct profile *inuse)
{
	struct batch *batch = batch_new();

	if (window)
		push_encode(window, settings, random_nonce(), batch_add, batch);
	if (inuse)
		push_encode(inuse, settings, random_nonce(), batch_add, batch);
	if (batch->count)
		return batch;
	batch_free(batch);
	return NULL;
}

static struct naming_target run_target(struct output_stage *stage)
{
	return (struct naming_target){.profile = stage->run,
				      .labels = &stage->run_labels,
				      .max_bytes = RUN_PROFILE_MAX_BYTES,
				      .rules = stage->rules};
}

static struct naming_target inuse_target(struct output_stage *stage)
{
	if (!stage->inuse)
		stage->inuse = profile_new_at_rate(stage->config.settings->rate_hz);
	return (struct naming_target){.profile = stage->inuse,
				      .omitted_types = TYPES_ALL & ~TYPE_BIT(PROFILE_INUSE),
				      .labels = &stage->inuse_labels,
				      .max_bytes = WINDOW_MAX_BYTES,
				      .rules = stage->rules};
}

/* What was in use in the interval that this job ends, or NULL. The caller frees it. */
static struct profile *take_inuse(struct output_stage *stage, const struct output_job *job)
{
	if (!stage->shipper || !job->ends_interval || !job->inuse)
		return NULL;

	struct naming_target target = inuse_target(stage);
	naming_add_window(stage->symbolizer, job->inuse, &target, 1);
	profile_settle_inherited(target.profile);
	target.profile->inuse_ns = job->interval_start_ns;
	stage->inuse = NULL;
	label_table_fini(&stage->inuse_labels);
	stage->inuse_labels = (struct label_table){0};
	return target.profile;
}

static void give_hints(struct output_stage *stage, const struct profile *profile)
{
	if (stage->config.gives_hints)
		hints_say(&stage->hints, profile);
}

static void hand_on(struct output_stage *stage, const struct output_job *job)
{
	struct naming_target targets[NAMING_MAX_TARGETS];
	bool has_samples = job->window->samples.count || job->window->restarted.count;
	struct profile *pushed = NULL;
	size_t count = 0;

	stage->known_types |= job->window->known_types;
	stage->unknown_types |= job->window->unknown_types;
	if (stage->run)
		targets[count++] = run_target(stage);
	if (stage->shipper && has_samples) {
		pushed = profile_new_at_rate(stage->config.settings->rate_hz);
		targets[count++] = (struct naming_target){.profile = pushed,
							  .omitted_types = TYPE_BIT(PROFILE_INUSE),
							  .rules = stage->rules};
	}
	if (stage->shipper && window_has_inuse(job->window))
		targets[count++] = inuse_target(stage);
	naming_add_window(stage->symbolizer, job->window, targets, count);
	if (has_samples)
		stage->files_current = false;

	struct profile *inuse = take_inuse(stage, job);
	struct batch *batch = encode_batch(stage->config.settings, pushed, inuse);
	/* A run that ends now is judged as a whole, after its summary. */
	if (pushed && !(job->flush && stage->run))
		give_hints(stage, pushed);
	profile_free(pushed);
	profile_free(inuse);
	if (stage->config.capture)
		capture_stage_sync(stage->config.capture);
	if (stage->config.store)
		store_commit(stage->config.store, &job->checkpoint, has_samples, batch);
	if (batch)
		shipper_submit_batch(stage->shipper, batch);
}

/* What follows "wrote FILE", or NULL when the job lists no files. */
static const char *wrote_suffix(const struct output_job *job)
{
	if (!job->summary)
		return NULL;
	return job->is_last ? "" : " so far";
}

struct file_report {
	const char *suffix;
	struct error *failure;
};

static void report_file(void *context, const char *path, const char *description, int result)
{
	const struct file_report *report = context;

	if (result < 0) {
		error_set(report->failure, result, "can't write %s: %s", path, strerror(-result));
		log_message(LOG_ERROR, "%s", report->failure->text);
	} else if (report->suffix) {
		log_result("wrote %s%s", description, report->suffix);
	} else {
		log_message(LOG_INFO, "wrote %s", description);
	}
}

static void write_files(struct output_stage *stage, const struct output_job *job,
			struct error *failure)
{
	const struct setting_list *paths = &stage->config.settings->outputs;
	struct file_report report = {wrote_suffix(job), failure};

	/* By now the user may have moved them, and would not expect them back. */
	if (stage->files_current && !job->needs_files)
		return;
	stage->files_current = true;
	for (size_t i = 0; i < paths->count; i++)
		if (!capture_is_output(paths->items[i]) &&
		    output_write_each(paths->items[i], stage->run, report_file, &report) < 0)
			stage->files_current = false;
}

static void print_summary(const struct profile *run)
{
	char *text = NULL;
	size_t size = 0;
	FILE *stream = open_memstream(&text, &size);

	if (!stream)
		memory_exhausted();
	hot_table_print(stream, run, SUMMARY_ROWS);
	if (fclose(stream) == 0)
		log_print(text, size);
	free(text);
}

static struct output_event *new_event(enum output_step step, uint64_t window_serial)
{
	struct output_event *event = memory_zeroed(1, sizeof *event);

	event->step = step;
	event->window_serial = window_serial;
	return event;
}

static void on_shipper_flushed(void *context, const char *failure)
{
	struct shipper_wait *wait = context;

	if (failure && !wait->event->failure.text[0])
		snprintf(wait->event->failure.text, sizeof wait->event->failure.text, "%s",
			 failure);
	queue_push(wait->events, &wait->event->node);
	free(wait);
}

/* The memory types that no host could give. `inuse` is of those that still run, and may be NULL. */
static unsigned find_unknown_types(const struct output_stage *stage, const struct window *inuse)
{
	unsigned types = (stage->unknown_types | (inuse ? inuse->unknown_types : 0)) &
			 ~(stage->known_types | (inuse ? inuse->known_types : 0));

	/* An earlier exporter may have read some. */
	for (uint32_t id = 0; types && id < stage->run->samples.count; id++)
		types &= ~TYPE_BIT(profile_sample(stage->run, id)->type);
	return types;
}

/* What running hosts hold is part of the run only while the run is being shown. */
static void show_run(struct output_stage *stage, const struct output_job *job,
		     struct error *failure)
{
	struct profile *run = stage->run;
	bool adds_inuse = job->inuse && job->inuse->samples.count;
	size_t kept_bytes = run->samples.count * sizeof *run->values;
	void *kept = run->types & TYPES_MEMORY ? memory_zeroed(kept_bytes + 1, 1) : NULL;

	if (kept && kept_bytes)
		memcpy(kept, run->values, kept_bytes);
	if (kept && adds_inuse) {
		struct naming_target target = run_target(stage);

		naming_add_window(stage->symbolizer, job->inuse, &target, 1);
		stage->files_current = false;
	}
	profile_settle_inherited(run);

	unsigned recorded_types = run->types;
	unsigned unknown_types = find_unknown_types(stage, job->inuse) & recorded_types;
	stage->files_current &= unknown_types == run->unknown_types;
	profile_set_unknown(run, unknown_types);
	if (job->summary)
		print_summary(run);
	give_hints(stage, run);
	write_files(stage, job, failure);
	run->types = recorded_types;
	if (kept && run->values) {
		memset(run->values, 0, run->samples.count * sizeof *run->values);
		memcpy(run->values, kept, kept_bytes);
	}
	stage->files_current &= !adds_inuse;
	free(kept);
}

static void flush(struct output_stage *stage, const struct output_job *job, uint64_t window_serial)
{
	struct shipper_wait *wait = memory_zeroed(1, sizeof *wait);

	*wait = (struct shipper_wait){stage->config.events,
				      new_event(OUTPUT_FLUSHED, window_serial)};
	if (stage->run)
		show_run(stage, job, &wait->event->failure);
	if (stage->config.capture)
		capture_stage_flush(stage->config.capture, job->deadline_ns, wrote_suffix(job),
				    &wait->event->failure);
	if (stage->shipper)
		shipper_flush(stage->shipper, job->deadline_ns, on_shipper_flushed, wait);
	else
		on_shipper_flushed(wait, NULL);
}

static void *run_jobs(void *argument)
{
	struct output_stage *stage = argument;

	pthread_setname_np(pthread_self(), "ringprof-output");
	for (struct cds_wfcq_node *node; (node = queue_pop(&stage->jobs, -1)) != &stage->stop;) {
		struct output_job *job = caa_container_of(node, struct output_job, node);

		if (job->side_task) {
			job->side_task(job->side_context, stage->symbolizer, stage->rules);
			free(job);
			continue;
		}

		uint64_t serial = job->window->serial;
		hand_on(stage, job);
		window_free(job->window);
		checkpoint_fini(&job->checkpoint);
		queue_push(stage->config.events, &new_event(OUTPUT_HANDED_ON, serial)->node);
		if (job->flush)
			flush(stage, job, serial);
		window_free(job->inuse);
		free(job);
	}
	return NULL;
}

static void add_lost(struct profile *profile, const char *app, enum profile_type type,
		     uint64_t weight)
{
	uint32_t location = profile_add_marker(profile, marker_name(MARKER_LOST));
	struct profile_label service;

	service.key = profile_add_string(profile, LABEL_SERVICE_NAME);
	service.value = profile_add_string(profile, app ? app : "unknown");
	profile_add_sample(profile, type, profile_add_stack(profile, &location, 1),
			   profile_add_label_set(profile, &service, 1),
			   (struct profile_values){.weight = weight});
}

static void resume_run(struct output_stage *stage)
{
	const struct output_config *config = &stage->config;
	struct checkpoint_summary restored =
		store_keep_run(config->store, stage->run, &config->committed);

	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++) {
		const struct measure *measure = measure_weight(type);
		uint64_t lost = config->committed.weights[type] - restored.weights[type];

		if (!lost)
			continue;
		log_message(
			LOG_WARNING,
			"files will show %s (%s) as [lost]: the last exporter left no copy of it",
			measure_format(measure, (double)lost).text, measure->name);
		add_lost(stage->run, config->settings->app, type, lost);
	}
}

static bool has_profile_files(const struct settings *settings)
{
	for (size_t i = 0; i < settings->outputs.count; i++)
		if (!capture_is_output(settings->outputs.items[i]))
			return true;
	return false;
}

int output_stage_new(const struct output_config *config, struct output_stage **out)
{
	const struct settings *settings = config->settings;
	struct output_stage *stage = memory_zeroed(1, sizeof *stage);
	int result = queue_init(&stage->jobs);

	stage->config = *config;
	stage->symbolizer = symbolizer_new(config->symbols);
	stage->rules = rules_new(settings);
	if (has_profile_files(settings) || config->summary)
		stage->run = profile_new_at_rate(settings->rate_hz);
	if (stage->run && output_needs_timeline(settings))
		stage->run->timeline = timeline_new();
	if (stage->run && config->store)
		resume_run(stage);
	if (result == 0 && settings->server) {
		result = shipper_new_spooled(settings,
					     config->store ? store_spool(config->store) : NULL,
					     config->delivery, &stage->shipper);
		if (result < 0)
			goto fail;
	}
	if (result == 0)
		result = -pthread_create(&stage->thread, NULL, run_jobs, stage);
	if (result < 0) {
		log_message(LOG_ERROR, "can't start the output thread: %s", strerror(-result));
		goto fail;
	}
	stage->thread_started = true;
	*out = stage;
	return 0;

fail:
	output_stage_free(stage);
	return result;
}

void output_stage_free(struct output_stage *stage)
{
	if (!stage)
		return;
	if (stage->thread_started) {
		queue_push(&stage->jobs, &stage->stop);
		pthread_join(stage->thread, NULL);
	}
	if (stage->shipper)
		shipper_free(stage->shipper);
	symbolizer_free(stage->symbolizer);
	rules_free(stage->rules);
	if (stage->run)
		profile_free(stage->run);
	label_table_fini(&stage->run_labels);
	profile_free(stage->inuse);
	label_table_fini(&stage->inuse_labels);
	hints_fini(&stage->hints);
	queue_fini(&stage->jobs);
	free(stage);
}

void output_stage_submit(struct output_stage *stage, struct output_job *job)
{
	queue_push(&stage->jobs, &job->node);
}

void output_stage_set_naming_deadline(struct output_stage *stage, uint64_t deadline_ns)
{
	symbolizer_set_deadline(stage->symbolizer, deadline_ns);
	if (stage->config.capture)
		capture_stage_set_naming_deadline(stage->config.capture, deadline_ns);
}
