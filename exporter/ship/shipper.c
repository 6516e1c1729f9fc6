#include "exporter/ship/shipper.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/base/queue.h"
#include "exporter/encode/push.h"
#include "exporter/ship/retry.h"
#include "shm/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <urcu/list.h>

#define LONGEST_WAIT_MS 60000

enum job_kind {
	JOB_REQUEST,
	JOB_FLUSH,
	JOB_STOP,
};

struct job {
	struct cds_wfcq_node node; /* in the inbox */
	struct cds_list_head link; /* then in `waiting` or `flushes` */
	enum job_kind kind;
	uint64_t sequence;
	struct request *request;
	struct {
		uint64_t deadline_ns;
		uint64_t drops_known; /* to earlier flushes */
		shipper_flushed *done;
		void *context;
	} flush;
};

/* Past the inbox, everything belongs to the shipper's thread. */
struct shipper {
	struct queue inbox;
	pthread_t thread;
	const struct settings *settings;
	struct http_client *http;
	struct cds_list_head waiting; /* oldest first */
	struct cds_list_head flushes;
	size_t waiting_bytes;
	uint64_t last_sequence;
	bool sending; /* the oldest request */
	struct retry retry;
	uint64_t dropped_count;
	uint64_t dropped_weight;
	uint64_t drops_told_to_flushes;
	char drop_cause[HTTP_CAUSE_BYTES];
	/* These describe the trouble since the last delivery, so that it is logged once. */
	char failure[HTTP_CAUSE_BYTES];
	long logged_status; /* -1: none */
	bool logged_drop;
	bool logged_overflow;
};

static struct job *first_job(struct cds_list_head *list)
{
	return cds_list_first_entry(list, struct job, link);
}

static size_t job_bytes(const struct job *job)
{
	return sizeof *job + sizeof *job->request + job->request->body_bytes;
}

static void remove_request(struct shipper *shipper, struct job *job)
{
	if (job == first_job(&shipper->waiting))
		shipper->retry.internal_errors = 0;
	shipper->waiting_bytes -= job_bytes(job);
	cds_list_del(&job->link);
	free(job->request);
	free(job);
}

static void drop_request(struct shipper *shipper, struct job *job, const char *cause)
{
	shipper->dropped_count++;
	shipper->dropped_weight += job->request->weight;
	snprintf(shipper->drop_cause, sizeof shipper->drop_cause, "%s", cause);
	remove_request(shipper, job);
}

static const char *cause_of_delay(const struct shipper *shipper)
{
	return shipper->failure[0] ? shipper->failure : "the server did not answer in time";
}

/* The request in flight is spared, and so is the newest. */
static void enforce_bound(struct shipper *shipper)
{
	struct cds_list_head *next = shipper->waiting.next;

	if (shipper->sending)
		next = next->next;
	while (shipper->waiting_bytes > SHIPPER_MAX_WAITING_BYTES &&
	       next != shipper->waiting.prev) {
		struct job *oldest = cds_list_entry(next, struct job, link);

		if (!shipper->logged_overflow)
			log_message(LOG_WARNING,
				    "over %d MiB of profiles wait for %s; dropping the oldest",
				    SHIPPER_MAX_WAITING_BYTES >> 20, shipper->settings->server);
		shipper->logged_overflow = true;
		next = next->next;
		drop_request(shipper, oldest, cause_of_delay(shipper));
	}
}

/* False when told to stop. */
static bool take_jobs(struct shipper *shipper)
{
	struct cds_wfcq_node *node;

	while ((node = queue_pop(&shipper->inbox, 0))) {
		struct job *job = caa_container_of(node, struct job, node);

		job->sequence = ++shipper->last_sequence;
		switch (job->kind) {
		case JOB_REQUEST:
			cds_list_add_tail(&job->link, &shipper->waiting);
			shipper->waiting_bytes += job_bytes(job);
			enforce_bound(shipper);
			break;
		case JOB_FLUSH:
			job->flush.drops_known = shipper->drops_told_to_flushes;
			cds_list_add_tail(&job->link, &shipper->flushes);
			retry_hurry(&shipper->retry);
			break;
		case JOB_STOP:
			free(job);
			return false;
		}
	}
	return true;
}

/* Returns the earliest deadline of the flushes that go on. */
static uint64_t finish_flushes(struct shipper *shipper, uint64_t now_ns)
{
	uint64_t earliest_ns = UINT64_MAX;
	struct job *job;
	struct job *next;

	cds_list_for_each_entry_safe (job, next, &shipper->flushes, link) {
		bool is_waiting = !cds_list_empty(&shipper->waiting) &&
				  first_job(&shipper->waiting)->sequence < job->sequence;
		const char *failure = NULL;

		if (is_waiting && now_ns < job->flush.deadline_ns) {
			earliest_ns = MIN(earliest_ns, job->flush.deadline_ns);
			continue;
		}
		if (is_waiting)
			failure = cause_of_delay(shipper);
		else if (shipper->dropped_count > job->flush.drops_known)
			failure = shipper->drop_cause;
		shipper->drops_told_to_flushes = shipper->dropped_count;
		job->flush.done(job->flush.context, failure);
		cds_list_del(&job->link);
		free(job);
	}
	return earliest_ns;
}

static void note_delivery(struct shipper *shipper)
{
	if (shipper->failure[0])
		log_message(LOG_INFO, "%s takes profiles again", shipper->settings->server);
	log_message(LOG_DEBUG, "pushed %zu bytes",
		    first_job(&shipper->waiting)->request->body_bytes);
	shipper->retry = (struct retry){0};
	shipper->failure[0] = '\0';
	shipper->logged_status = -1;
	shipper->logged_drop = false;
	shipper->logged_overflow = false;
	remove_request(shipper, first_job(&shipper->waiting));
}

static uint32_t jitter(void)
{
	uint32_t random;

	if (getrandom(&random, sizeof random, GRND_NONBLOCK) != sizeof random)
		return (uint32_t)clock_ns(CLOCK_REALTIME);
	return random;
}

static void note_failure(struct shipper *shipper, const struct http_result *result)
{
	bool again =
		retry_after_failure(&shipper->retry, result, clock_ns(CLOCK_MONOTONIC), jitter());

	if (result->status != shipper->logged_status || (!again && !shipper->logged_drop))
		log_message(again ? LOG_WARNING : LOG_ERROR, "can't push to %s: %s; %s",
			    shipper->settings->server, result->cause,
			    again ? "trying again" : "the profile is dropped");
	shipper->logged_status = result->status;
	shipper->logged_drop |= !again;
	snprintf(shipper->failure, sizeof shipper->failure, "%s", result->cause);
	if (!again)
		drop_request(shipper, first_job(&shipper->waiting), result->cause);
}

static int wait_ms(uint64_t now_ns, uint64_t until_ns)
{
	return until_ns <= now_ns ? 0
				  : (int)MIN((until_ns - now_ns) / NS_PER_MS + 1, LONGEST_WAIT_MS);
}

/* Does what is due, and waits for the next thing to do. */
static void step(struct shipper *shipper)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t wake_ns = finish_flushes(shipper, now_ns);
	struct http_result result;

	if (!shipper->sending && !cds_list_empty(&shipper->waiting)) {
		const struct request *request = first_job(&shipper->waiting)->request;

		shipper->sending = now_ns >= retry_due_ns(&shipper->retry);
		if (shipper->sending)
			http_client_start(shipper->http, request->body, request->body_bytes);
		else
			wake_ns = MIN(wake_ns, retry_due_ns(&shipper->retry));
	}
	if (!shipper->sending) {
		poll(&(struct pollfd){.fd = shipper->inbox.wake_fd, .events = POLLIN}, 1,
		     wait_ms(now_ns, wake_ns));
	} else if (http_client_advance(shipper->http, shipper->inbox.wake_fd,
				       wait_ms(now_ns, wake_ns), &result)) {
		shipper->sending = false;
		if (result.accepted)
			note_delivery(shipper);
		else
			note_failure(shipper, &result);
	}
}

static void drop_the_rest(struct shipper *shipper)
{
	struct job *job;
	struct job *next;

	http_client_cancel(shipper->http);
	cds_list_for_each_entry_safe (job, next, &shipper->waiting, link)
		drop_request(shipper, job, cause_of_delay(shipper));
	finish_flushes(shipper, UINT64_MAX);
	if (shipper->dropped_count)
		log_message(LOG_ERROR, "%" PRIu64 " profile%s (%.2fs of CPU time) did not reach %s",
			    shipper->dropped_count, shipper->dropped_count == 1 ? "" : "s",
			    (double)shipper->dropped_weight / NS_PER_SECOND,
			    shipper->settings->server);
}

static void *run(void *context)
{
	struct shipper *shipper = context;

	pthread_setname_np(pthread_self(), "ringprof-ship");
	while (take_jobs(shipper))
		step(shipper);
	drop_the_rest(shipper);
	/* Here, because closing a TLS connection writes to it and may raise SIGPIPE. */
	http_client_free(shipper->http);
	return NULL;
}

/* Signals are for other threads, and a SIGPIPE from a closed connection is for nobody. */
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

int shipper_new(const struct settings *settings, struct shipper **out)
{
	struct shipper *shipper = memory_zeroed(1, sizeof *shipper);
	int error = queue_init(&shipper->inbox);

	shipper->settings = settings;
	shipper->logged_status = -1;
	CDS_INIT_LIST_HEAD(&shipper->waiting);
	CDS_INIT_LIST_HEAD(&shipper->flushes);
	if (!error)
		error = http_client_new(settings, PUSH_PATH, PUSH_CONTENT_TYPE, &shipper->http);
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
	struct job *copy = memory_zeroed(1, sizeof *copy);

	*copy = job;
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
	post(shipper, (struct job){.kind = JOB_REQUEST, .request = request});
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

	probe->error = http_client_new(probe->settings, PUSH_PATH, PUSH_CONTENT_TYPE, &http);
	if (probe->error)
		return NULL;

	struct request *request = push_encode_empty();
	http_client_start(http, request->body, request->body_bytes);
	while (!http_client_advance(http, -1, LONGEST_WAIT_MS, &probe->result))
		continue;
	http_client_free(http);
	free(request);
	return NULL;
}

int shipper_probe(const struct settings *settings, struct settings_error *error)
{
	struct probe probe = {.settings = settings};
	pthread_t thread;
	int failure = start_thread(&thread, run_probe, &probe);

	if (!failure) {
		pthread_join(thread, NULL);
		failure = probe.error;
	}
	if (failure) {
		snprintf(error->text, sizeof error->text, "can't set up pushing to the server: %s",
			 strerror(-failure));
		return failure;
	}
	if (probe.result.accepted)
		return 0;
	snprintf(error->text, sizeof error->text, "%s", probe.result.cause);
	return probe.result.status ? -EREMOTEIO : -EHOSTUNREACH;
}
