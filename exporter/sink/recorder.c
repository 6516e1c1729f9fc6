#include "exporter/sink/recorder.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/base/worker.h"
#include "exporter/capture/sample_encoder.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <urcu/compiler.h>
#include <urcu/list.h>

#define EARLY_CUT_BYTES (RECORDER_MAX_BACKLOG_BYTES / 8)
/* A perf map, a module's descriptor or a debug file may come after the first sample. */
#define RETRY_NS (60 * NS_PER_SECOND)
#define MAX_RETRIED_NAMES 65536
#define MAX_WAITING_NAMES (1 << 20)

struct write_job {
	struct job job;
	struct recorder *recorder;
	struct event_batch batch;
};

/* A job without a file asks for another try at the names that are still missing. */
struct name_job {
	struct job job;
	struct recorder *recorder;
	struct cds_list_head link;
	struct capture_file *file; /* retained */
	uint64_t file_number;
	struct name_requests requests;
	uint64_t made_ns;
};

struct recorder {
	struct recorder_config config;
	_Atomic size_t backlog_bytes;
	_Atomic size_t waiting_names;
	_Atomic int error;        /* since the last flush */
	_Atomic bool has_failed;  /* ever */
	_Atomic bool has_samples; /* in the present file */
	const char *_Atomic
		earlier_loss; /* what happened to the earlier file, such as "deleted"; or NULL */

	/* The drain thread's. */
	struct event_batch batch;
	bool is_shedding;

	struct worker_thread writing;
	struct capture_file *file;
	uint64_t file_number;
	struct dictionary samples;
	bool is_amid_reading; /* of the heap, which must end in the same file */

	struct worker_thread naming;
	struct symbolizer *symbolizer;
	struct dictionary names;
	uint64_t names_file_number;
	struct cds_list_head retries;
	size_t retried_names;
};

static void fail(struct recorder *recorder, int error)
{
	if (atomic_exchange(&recorder->error, error) != error)
		log_message(LOG_ERROR, "can't write %s: %s", recorder->config.path,
			    capture_file_error_text(error));
}

static void free_name_job(struct name_job *job)
{
	name_requests_fini(&job->requests);
	capture_file_release(job->file);
	free(job);
}

static void write_names(struct recorder *recorder, struct name_job *job)
{
	AUTO(buffer) chunks = {0};

	if (recorder->names_file_number != job->file_number)
		dictionary_fini(&recorder->names);
	recorder->names_file_number = job->file_number;
	name_encode(&recorder->names, recorder->config.rules, recorder->symbolizer, &job->requests,
		    &chunks);

	int result = capture_file_append(job->file, &chunks);
	if (result < 0) {
		fail(recorder, result);
		dictionary_fini(&recorder->names);
	}
}

static void keep_for_retry(struct recorder *recorder, struct name_job *job)
{
	if (job->requests.count == 0 || clock_ns(CLOCK_MONOTONIC) - job->made_ns > RETRY_NS ||
	    recorder->retried_names + job->requests.count > MAX_RETRIED_NAMES) {
		free_name_job(job);
		return;
	}
	recorder->retried_names += job->requests.count;
	cds_list_add_tail(&job->link, &recorder->retries);
}

static void retry_names(struct recorder *recorder)
{
	struct name_job *job, *next;
	CDS_LIST_HEAD(due);

	cds_list_splice(&recorder->retries, &due);
	CDS_INIT_LIST_HEAD(&recorder->retries);
	recorder->retried_names = 0;
	cds_list_for_each_entry_safe (job, next, &due, link) {
		write_names(recorder, job);
		keep_for_retry(recorder, job);
	}
}

static void do_name_job(struct job *queued)
{
	struct name_job *job = (struct name_job *)queued;
	struct recorder *recorder = job->recorder;

	recorder->waiting_names -= job->requests.count;
	if (job->file)
		write_names(recorder, job);
	else
		retry_names(recorder);
	keep_for_retry(recorder, job);
}

static void ask_for_names(struct recorder *recorder, struct name_requests *requests)
{
	if (recorder->waiting_names > MAX_WAITING_NAMES) {
		log_message(LOG_WARNING, "naming lags; %s will lack %zu names",
			    recorder->config.path, requests->count);
		name_requests_fini(requests);
	}
	if (requests->count == 0)
		return;

	struct name_job *job = MEMORY_NEW(
		name_job, .recorder = recorder, .file = capture_file_retain(recorder->file),
		.file_number = recorder->file_number, .requests = *requests,
		.made_ns = clock_ns(CLOCK_MONOTONIC));
	recorder->waiting_names += requests->count;
	*requests = (struct name_requests){0};
	worker_thread_submit(&recorder->naming, &job->job, do_name_job);
}

/* The user or logrotate may take the file away. What it held stays gone, since that may be the
 * point. */
static void leave_lost_file(struct recorder *recorder)
{
	const char *path = recorder->config.path;
	const char *loss = recorder->file ? capture_file_check(recorder->file, path) : NULL;

	if (!loss)
		return;
	log_message(LOG_WARNING,
		    "%s was %s while it was being recorded; starting it anew, without the samples "
		    "so far",
		    path, loss);
	capture_file_release(recorder->file);
	recorder->file = NULL;
	recorder->earlier_loss = loss;
	recorder->has_samples = false;
}

static int open_file(struct recorder *recorder)
{
	const struct recorder_config *config = &recorder->config;

	if (recorder->file)
		return 0;
	/* Each file stands alone. */
	dictionary_fini(&recorder->samples);
	recorder->file_number++;
	/* What has taken our file's place is not ours to empty. */
	return capture_file_open(config->path, config->recording,
				 recorder->earlier_loss ? CAPTURE_CONTINUE_ANY : config->reuse,
				 &recorder->file);
}

static int make_room(struct recorder *recorder, struct name_requests *requests)
{
	const struct settings *settings = recorder->config.settings;
	int result = open_file(recorder);

	if (result < 0 || settings->capture_bytes == 0 || recorder->is_amid_reading ||
	    capture_file_bytes(recorder->file) < settings->capture_bytes)
		return result;
	ask_for_names(recorder, requests);
	result = capture_file_rotate(recorder->config.path, settings->capture_files);
	if (result < 0)
		return result;
	capture_file_release(recorder->file);
	recorder->file = NULL;
	return open_file(recorder);
}

static void do_write_job(struct job *queued)
{
	struct write_job *job = (struct write_job *)queued;
	struct recorder *recorder = job->recorder;
	struct name_requests requests = {0};
	AUTO(buffer) chunk = {0};

	leave_lost_file(recorder);

	int result = open_file(recorder);
	sample_sort(&job->batch);
	for (size_t next = 0; result == 0 && next < job->batch.count;) {
		result = make_room(recorder, &requests);
		if (result < 0)
			break;
		chunk.size = 0;
		next = sample_encode_chunk(&recorder->samples, recorder->config.rules, &job->batch,
					   next, &chunk, &requests);
		result = capture_file_append(recorder->file, &chunk);
		if (result == 0)
			recorder->has_samples = true;

		const struct batch_event *last = &job->batch.items[next - 1];
		/* A caveat that ends the batch may have no reading after it. */
		recorder->is_amid_reading =
			profile_type_table[last->type].is_gauge &&
			last->kind != EVENT_READING_END &&
			(last->kind != EVENT_READING_CAVEAT || next < job->batch.count);
	}
	chunk.size = 0;
	event_batch_pack_others(&job->batch, recorder->config.rules, &chunk);
	if (result == 0 && chunk.size) {
		result = job->batch.count ? 0 : make_room(recorder, &requests);
		if (result == 0)
			result = capture_file_append(recorder->file, &chunk);
	}
	if (result < 0) {
		fail(recorder, result);
		dictionary_fini(&recorder->samples); /* some definitions never reached the file */
	}
	ask_for_names(recorder, &requests);
	recorder->backlog_bytes -= event_batch_bytes(&job->batch);
	event_batch_fini(&job->batch);
	free(job);
}

void recorder_submit(struct recorder *recorder)
{
	struct write_job *job =
		MEMORY_NEW(write_job, .recorder = recorder, .batch = recorder->batch);

	recorder->batch = (struct event_batch){0};
	recorder->backlog_bytes += event_batch_bytes(&job->batch);
	worker_thread_submit(&recorder->writing, &job->job, do_write_job);
}

int recorder_new(const struct recorder_config *config, struct recorder **out)
{
	struct recorder *recorder = memory_zeroed(1, sizeof *recorder);

	recorder->config = *config;
	recorder->symbolizer = symbolizer_new(config->symbols);
	CDS_INIT_LIST_HEAD(&recorder->retries);

	int result = worker_thread_start(&recorder->naming, "ringprof-names");
	if (result == 0)
		result = worker_thread_start(&recorder->writing, "ringprof-rcap");
	if (result < 0) {
		recorder_free(recorder, UINT64_MAX);
		return result;
	}
	recorder_submit(recorder); /* empty, to make the file */
	*out = recorder;
	return 0;
}

bool recorder_free(struct recorder *recorder, uint64_t deadline_ns)
{
	struct name_job *job, *next;

	symbolizer_set_deadline(recorder->symbolizer, 0);
	if (!worker_thread_stop(&recorder->writing, deadline_ns) ||
	    !worker_thread_stop(&recorder->naming, deadline_ns))
		return false;
	cds_list_for_each_entry_safe (job, next, &recorder->retries, link)
		free_name_job(job);
	symbolizer_free(recorder->symbolizer);
	capture_file_release(recorder->file);
	dictionary_fini(&recorder->samples);
	dictionary_fini(&recorder->names);
	event_batch_fini(&recorder->batch);
	free(recorder);
	return true;
}

void recorder_add(struct recorder *recorder, const struct event *event)
{
	struct event_batch *batch = &recorder->batch;
	bool is_full = recorder->backlog_bytes > RECORDER_MAX_BACKLOG_BYTES;

	/* Nothing of these would count as lost, so they are no cause for a warning or an error. */
	if (is_full && !event_has_weight(event) && !event_is_gauge(event))
		return;
	if (is_full && !recorder->is_shedding)
		log_message(LOG_WARNING, "the disk lags; %s will show samples as [lost]",
			    recorder->config.path);
	recorder->is_shedding = is_full;
	/* Without its end, a reader would ignore a whole reading, its [lost] part included. */
	if (!is_full || !event_has_weight(event))
		event_batch_add(batch, event);
	else if (event_batch_bytes(batch) > EARLY_CUT_BYTES)
		recorder->error = -ENOBUFS; /* even the [lost] totals take too much room */
	else
		event_batch_add_as_lost(batch, event);
	if (event_batch_bytes(batch) > EARLY_CUT_BYTES)
		recorder_cut(recorder, false);
}

void recorder_cut(struct recorder *recorder, bool forced)
{
	if (recorder_has_uncut(recorder) &&
	    (forced || recorder->backlog_bytes <= RECORDER_MAX_BACKLOG_BYTES))
		recorder_submit(recorder);
}

bool recorder_has_uncut(const struct recorder *recorder)
{
	return !event_batch_is_empty(&recorder->batch);
}

void recorder_set_naming_deadline(struct recorder *recorder, uint64_t deadline_ns)
{
	symbolizer_set_deadline(recorder->symbolizer, deadline_ns);
}

static void ask_for_retry(struct recorder *recorder)
{
	worker_thread_submit(&recorder->naming, &MEMORY_NEW(name_job, .recorder = recorder)->job,
			     do_name_job);
}

void recorder_sync(struct recorder *recorder, uint64_t deadline_ns)
{
	if (worker_thread_backlog(&recorder->naming) == 0)
		ask_for_retry(recorder);
	worker_thread_wait(&recorder->writing, deadline_ns);
}

int recorder_flush(struct recorder *recorder, uint64_t deadline_ns, struct error *error)
{
	const char *path = recorder->config.path;

	if (!worker_thread_wait(&recorder->writing, deadline_ns))
		return error_set(error, -ETIMEDOUT, "can't write %s: it takes no data", path);
	ask_for_retry(recorder);
	if (!worker_thread_wait(&recorder->naming, deadline_ns))
		return error_set(error, -ETIMEDOUT, "can't write the names in %s in time", path);

	int result = atomic_exchange(&recorder->error, 0);
	if (result < 0)
		recorder->has_failed = true;
	return result == 0 ? 0
			   : error_set(error, result, "can't write %s: %s", path,
				       capture_file_error_text(result));
}

void recorder_report(const struct recorder *recorder, int flush_result, const char *suffix)
{
	const char *path = recorder->config.path;
	const char *loss = recorder->earlier_loss;

	if (flush_result < 0 && !recorder->has_samples)
		return; /* the error says it all */
	if (flush_result < 0 || recorder->has_failed)
		log_result("%s is incomplete: some samples or names could not be written", path);
	else if (loss)
		log_result("wrote %s%s, without the samples from before it was %s", path, suffix,
			   loss);
	else
		log_result("wrote %s%s", path, suffix);
}
