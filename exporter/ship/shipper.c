#include "exporter/ship/shipper.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/base/queue.h"
#include "exporter/base/random.h"
#include "exporter/output/formats/push.h"
#include "exporter/ship/backlog.h"
#include "exporter/ship/schedule.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <urcu/list.h>

#define LONGEST_WAIT_MS 60000

enum job_kind {
	JOB_BATCH,
	JOB_FLUSH,
	JOB_STOP,
};

struct job {
	struct cds_wfcq_node node; /* in the inbox */
	struct cds_list_head link; /* then in `flushes` */
	enum job_kind kind;
	uint64_t sequence;
	struct batch *batch;
	struct {
		uint64_t deadline_ns;
		uint64_t drops_reported; /* by the flushes that had ended when this one began */
		shipper_flushed *done;
		void *context;
	} flush;
};

/* Other threads only push to the inbox. The rest belongs to the shipper's thread. */
struct shipper {
	struct queue inbox;
	pthread_t thread;
	const struct settings *settings;
	struct spool *spool;
	struct delivery *delivery;
	struct http_client *http;
	struct backlog *backlog;
	struct cds_list_head flushes;
	uint64_t last_sequence;
	struct schedule schedule;
	uint64_t drops_reported;        /* how many dropped requests the ended flushes knew of */
	char refusal[HTTP_CAUSE_BYTES]; /* why the last refused request was refused */
	char deferred_failure[HTTP_CAUSE_BYTES]; /* why a deferred request last failed */
	char logged_warning[HTTP_CAUSE_BYTES];   /* the last that came with an accepted request */
	/* These describe the failures since the last delivery, so that each is logged once. */
	char failure[HTTP_CAUSE_BYTES];
	long logged_status; /* -1: none */
	bool logged_drop;
};

static const char *cause_of_delay(const struct shipper *shipper)
{
	if (shipper->failure[0])
		return shipper->failure;
	return backlog_deferred_count(shipper->backlog) ? shipper->deferred_failure
							: "the server did not answer in time";
}

static const char *cause_of_drop(const struct shipper *shipper)
{
	switch (backlog_last_drop_cause(shipper->backlog)) {
	case DROP_REFUSED:
		return shipper->refusal;
	case DROP_TOO_OLD:
		return "profiles had waited too long, and were dropped";
	case DROP_DAMAGED:
		return "a file in the spool was damaged";
	default:
		return cause_of_delay(shipper);
	}
}

/* Empties the inbox. False after JOB_STOP. */
static bool take_jobs(struct shipper *shipper)
{
	struct cds_wfcq_node *node;

	while ((node = queue_pop(&shipper->inbox, 0))) {
		struct job *job = caa_container_of(node, struct job, node);

		job->sequence = ++shipper->last_sequence;
		switch (job->kind) {
		case JOB_BATCH:
			job->batch->sequence = job->sequence;
			backlog_add(shipper->backlog, job->batch);
			free(job);
			break;
		case JOB_FLUSH:
			job->flush.drops_reported = shipper->drops_reported;
			cds_list_add_tail(&job->link, &shipper->flushes);
			schedule_reset_back_off(&shipper->schedule);
			break;
		case JOB_STOP:
			free(job);
			return false;
		}
	}
	return true;
}

/* Ends the flushes that are complete or out of time. Returns the earliest deadline of the rest. */
static uint64_t finish_flushes(struct shipper *shipper, uint64_t now_ns)
{
	uint64_t earliest_ns = UINT64_MAX;
	struct job *job;
	struct job *next;

	cds_list_for_each_entry_safe (job, next, &shipper->flushes, link) {
		bool is_waiting = backlog_first_sequence(shipper->backlog) < job->sequence;
		const char *failure = NULL;

		if (is_waiting && now_ns < job->flush.deadline_ns) {
			earliest_ns = MIN(earliest_ns, job->flush.deadline_ns);
			continue;
		}
		if (is_waiting)
			failure = cause_of_delay(shipper);
		else if (backlog_dropped_count(shipper->backlog) > job->flush.drops_reported)
			failure = cause_of_drop(shipper);
		shipper->drops_reported = backlog_dropped_count(shipper->backlog);
		job->flush.done(job->flush.context, failure);
		cds_list_del(&job->link);
		free(job);
	}
	return earliest_ns;
}

static void note_delivery(struct shipper *shipper, const struct http_result *result)
{
	const struct batch_item *item = backlog_in_flight(shipper->backlog);

	if (result->cause[0] && strcmp(result->cause, shipper->logged_warning) != 0) {
		log_message(LOG_WARNING, "%s: %s", shipper->settings->server, result->cause);
		snprintf(shipper->logged_warning, sizeof shipper->logged_warning, "%s",
			 result->cause);
	}
	if (shipper->failure[0])
		log_message(LOG_INFO, "%s takes profiles again", shipper->settings->server);
	log_message(LOG_DEBUG, "pushed %zu bytes", item->request->body_bytes);
	schedule_note_delivery(&shipper->schedule, item);
	shipper->failure[0] = '\0';
	shipper->logged_status = -1;
	shipper->logged_drop = false;
	backlog_note_delivered(shipper->backlog);
}

static void log_failure(struct shipper *shipper, const struct http_result *result, bool again)
{
	if (result->status != shipper->logged_status || (!again && !shipper->logged_drop))
		log_message(again ? LOG_WARNING : LOG_ERROR, "can't push to %s: %s; %s",
			    shipper->settings->server, result->cause,
			    again ? "trying again" : "the profile is dropped");
	shipper->logged_status = result->status;
	shipper->logged_drop |= !again;
	snprintf(shipper->failure, sizeof shipper->failure, "%s", result->cause);
}

static void note_failure(struct shipper *shipper, const struct http_result *result)
{
	struct backlog *backlog = shipper->backlog;
	struct batch_item *item = backlog_in_flight(backlog);
	bool had_deferred = backlog_deferred_count(backlog) > 0;
	bool again = schedule_note_failure(&shipper->schedule, backlog, item, result,
					   clock_ns(CLOCK_MONOTONIC), (uint32_t)random_number());

	if (!again || !item->is_deferred)
		log_failure(shipper, result, again);
	else if (!had_deferred)
		log_message(LOG_WARNING,
			    "%s takes other profiles, but not one of %zu bytes: %s; the others go "
			    "first, and it is tried until it is too old",
			    shipper->settings->server, item->request->body_bytes, result->cause);
	if (item->is_deferred)
		snprintf(shipper->deferred_failure, sizeof shipper->deferred_failure, "%s",
			 result->cause);
	backlog_note_failed_attempt(backlog, result->cause);
	if (again) {
		backlog_keep_waiting(backlog);
		return;
	}
	snprintf(shipper->refusal, sizeof shipper->refusal, "%s", result->cause);
	backlog_note_refused(backlog);
}

static int wait_ms(uint64_t now_ns, uint64_t until_ns)
{
	return until_ns <= now_ns ? 0
				  : (int)MIN((until_ns - now_ns) / NS_PER_MS + 1, LONGEST_WAIT_MS);
}

/* Starts an attempt if one is due. Otherwise returns when the next is due, or UINT64_MAX. */
static uint64_t start_attempt(struct shipper *shipper, uint64_t now_ns)
{
	struct backlog *backlog = shipper->backlog;

	if (backlog_in_flight(backlog))
		return UINT64_MAX;

	struct backlog_entry next;
	uint64_t due_ns = schedule_next(&shipper->schedule, backlog, now_ns, &next);
	if (now_ns < due_ns)
		return due_ns;

	uint64_t dropped_count = backlog_dropped_count(backlog);
	const struct request *request = backlog_begin_attempt(backlog, next);
	if (!request)
		return backlog_dropped_count(backlog) > dropped_count
			       ? now_ns
			       : now_ns + RETRY_FIRST_DELAY_MS * NS_PER_MS;
	http_client_start(shipper->http, request->body, request->body_bytes);
	return UINT64_MAX;
}

/* Does what is due, and waits for the next thing to do. */
static void step(struct shipper *shipper)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct http_result result;

	backlog_expire(shipper->backlog);

	uint64_t attempt_ns = start_attempt(shipper, now_ns);
	uint64_t flush_ns = finish_flushes(shipper, now_ns);
	int timeout_ms = wait_ms(now_ns, MIN(attempt_ns, flush_ns));

	if (!backlog_in_flight(shipper->backlog)) {
		poll(&(struct pollfd){.fd = shipper->inbox.wake_fd, .events = POLLIN}, 1,
		     timeout_ms);
	} else if (http_client_advance(shipper->http, shipper->inbox.wake_fd, timeout_ms,
				       &result)) {
		if (result.accepted)
			note_delivery(shipper, &result);
		else
			note_failure(shipper, &result);
	}
}

static void *run(void *context)
{
	struct shipper *shipper = context;

	pthread_setname_np(pthread_self(), "ringprof-ship");
	shipper->backlog = backlog_new(shipper->settings, shipper->spool, shipper->delivery);
	while (take_jobs(shipper))
		step(shipper);
	if (backlog_in_flight(shipper->backlog) && !shipper->failure[0])
		log_message(LOG_WARNING, "can't push to %s: %s", shipper->settings->server,
			    cause_of_delay(shipper));
	http_client_cancel(shipper->http);
	finish_flushes(shipper, UINT64_MAX);
	backlog_free(shipper->backlog);
	/* Closing a TLS connection may raise SIGPIPE, which this thread blocks. */
	http_client_free(shipper->http);
	return NULL;
}

/* The thread blocks all signals. Other threads handle them, and a SIGPIPE from a closed connection
 * must not end the process. */
static int start_thread(pthread_t *thread, void *(*function)(void *), void *context)
{
	sigset_t all;
	sigset_t previous;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	int error = -pthread_create(thread, NULL, function, context);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	return error;
}

static int new_client(const struct settings *settings, struct http_client **out)
{
	return http_client_new(settings, push_path(settings), push_content_type(settings->protocol),
			       out);
}

int shipper_new(const struct settings *settings, struct spool *spool, struct delivery *delivery,
		struct shipper **out)
{
	struct shipper *shipper = MEMORY_NEW(shipper, .settings = settings, .spool = spool,
					     .delivery = delivery, .logged_status = -1);
	int error = queue_init(&shipper->inbox);

	CDS_INIT_LIST_HEAD(&shipper->flushes);
	if (!error)
		error = new_client(settings, &shipper->http);
	if (!error)
		error = start_thread(&shipper->thread, run, shipper);
	if (error) {
		log_message(LOG_ERROR, "can't set up pushing to the server: %s", strerror(-error));
		http_client_free(shipper->http);
		queue_fini(&shipper->inbox);
		free(shipper);
		return error;
	}
	*out = shipper;
	return 0;
}

static void post(struct shipper *shipper, struct job job)
{
	struct job *copy = memory_copy(&job, sizeof job);

	queue_push(&shipper->inbox, &copy->node);
}

void shipper_free(struct shipper *shipper)
{
	if (!shipper)
		return;
	post(shipper, (struct job){.kind = JOB_STOP});
	pthread_join(shipper->thread, NULL);
	queue_fini(&shipper->inbox);
	free(shipper);
}

void shipper_submit(struct shipper *shipper, struct request *request)
{
	struct batch *batch = batch_new();

	batch_add(batch, request);
	shipper_submit_batch(shipper, batch);
}

void shipper_submit_batch(struct shipper *shipper, struct batch *batch)
{
	post(shipper, (struct job){.kind = JOB_BATCH, .batch = batch});
}

void shipper_flush(struct shipper *shipper, uint64_t deadline_ns, shipper_flushed *done,
		   void *context)
{
	post(shipper,
	     (struct job){
		     .kind = JOB_FLUSH,
		     .flush = {.deadline_ns = deadline_ns, .done = done, .context = context},
	     });
}

struct probe {
	const struct settings *settings;
	int error;
	struct http_result result;
};

static void *run_probe(void *context)
{
	struct probe *probe = context;
	struct http_client *http;

	probe->error = new_client(probe->settings, &http);
	if (probe->error)
		return NULL;

	AUTO_FREE struct request *request = push_encode_empty(probe->settings);
	http_client_start(http, request->body, request->body_bytes);
	while (!http_client_advance(http, -1, LONGEST_WAIT_MS, &probe->result))
		continue;
	http_client_free(http);
	return NULL;
}

int shipper_probe(const struct settings *settings, struct error *error)
{
	struct probe probe = {.settings = settings};
	pthread_t thread;
	int failure = start_thread(&thread, run_probe, &probe);

	if (!failure) {
		pthread_join(thread, NULL);
		failure = probe.error;
	}
	if (failure)
		return error_set(error, failure, "can't set up pushing to the server: %s",
				 strerror(-failure));
	snprintf(error->text, sizeof error->text, "%s", probe.result.cause);
	if (probe.result.accepted)
		return 0;
	return probe.result.status ? -EREMOTEIO : -EHOSTUNREACH;
}
