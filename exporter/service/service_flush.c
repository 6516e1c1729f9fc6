/* Flushes: who asks for them, and how they begin and end. */
#include "exporter/base/log.h"
#include "exporter/service/mailbox.h"
#include "exporter/service/service_state.h"
#include "shm/base/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <urcu/compiler.h>

#define MIN_NAMING_NS NS_PER_SECOND
/* Past the last deadline, for writing files. Only an output that blocks takes this long. */
#define STUCK_NS (60 * NS_PER_SECOND)

static bool is_pending(const struct service *service, const struct session_pending *request)
{
	for (size_t i = 0; i < service->request_count; i++)
		if (strcmp(service->requests[i].request.name, request->name) == 0)
			return true;
	return false;
}

void service_take_requests(struct service *service)
{
	struct session_pending listed[MAX_REQUESTS];
	int count = session_request_list(service->config->folder->path, listed, MAX_REQUESTS);

	service->look_for_requests = false;
	for (int i = 0; i < count && service->request_count < MAX_REQUESTS; i++) {
		if (is_pending(service, &listed[i]))
			continue;
		service->requests[service->request_count++] =
			(struct pending_request){listed[i], service->drain.window->serial};
		/* A folder that is no session's has no owner to let go of. */
		want(service, service->config->owner ? listed[i].kind : REQUEST_FLUSH);
	}
}

static void update_naming_deadline(struct service *service)
{
	output_stage_set_naming_deadline(
		service->output,
		service->flush_count ? service->flushes[0].naming_deadline_ns : UINT64_MAX);
}

void service_begin_flush(struct service *service)
{
	const struct service_config *config = service->config;
	enum session_request_kind kind = service->wanted;
	uint64_t timeout_ns = config->settings->stop_timeout_ns;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	/* Better a profile without some names than none at all. */
	uint64_t naming_ns = config->settings->server ? timeout_ns / 4 * 3 : timeout_ns;
	enum close_reason last = config->owner ? CLOSE_FOR_GOOD : CLOSE_LAST;
	enum close_reason other = kind == REQUEST_RELEASE ? CLOSE_RELEASE : CLOSE_FLUSH;
	struct output_job *job =
		drain_stage_close(&service->drain, kind == REQUEST_FINISH ? last : other);

	if (naming_ns < MIN_NAMING_NS && !config->settings->server)
		naming_ns = MIN_NAMING_NS;
	job->flush = true;
	job->is_last = kind == REQUEST_FINISH;
	job->needs_files = kind == REQUEST_FLUSH || service->summary_due;
	job->deadline_ns = now_ns + timeout_ns;
	if (kind != REQUEST_FLUSH) {
		if (config->owner && !service->released &&
		    ring_folder_census(service->drain.rings)->seen == 0 &&
		    !checkpoint_summary_has_weight(&service->drain.summary))
			log_message(LOG_WARNING,
				    "no process was profiled, so the profile is empty");
		job->summary = service->summary_due;
		service->summary_due = false;
		service->released = true;
	}
	if (kind == REQUEST_FINISH)
		service->give_up_ns = job->deadline_ns + STUCK_NS;

	service->wanted = 0;
	service->flushes[service->flush_count++] =
		(struct flush){job->window->serial, now_ns + naming_ns, kind == REQUEST_RELEASE};
	capture_stage_cut(service->capture, kind != REQUEST_FLUSH);
	if (job->needs_files)
		capture_stage_check_files(service->capture);
	update_naming_deadline(service);
	output_stage_submit(service->output, job);
}

static void answer_requests(struct service *service, uint64_t window_serial, const char *failure)
{
	size_t kept = 0;

	for (size_t i = 0; i < service->request_count; i++) {
		if (service->requests[i].window_serial <= window_serial)
			session_request_answer(service->config->folder->path,
					       &service->requests[i].request, failure);
		else
			service->requests[kept++] = service->requests[i];
	}
	service->request_count = kept;
	host_calls_answer_flushes(ring_folder_calls(service->drain.rings), window_serial, failure);
	service->look_for_requests = true;
}

static bool owner_stopped_alone(const struct service *service)
{
	const struct ring_census *census = ring_folder_census(service->drain.rings);

	return census->owner_stopped && census->live == 0;
}

static void finish_after_release(struct service *service)
{
	/* With nothing new to send, a server that is down gets no second wait. */
	if (service->drain.window->samples.count || service->drain.windows_waiting ||
	    service->drain.beat_start_ns)
		want(service, REQUEST_FINISH);
	else
		service->give_up_ns = clock_ns(CLOCK_MONOTONIC) + STUCK_NS;
}

static void end_flush(struct service *service, const struct output_event *event)
{
	const char *failure = event->failure.text[0] ? event->failure.text : NULL;
	size_t index = 0;

	while (index < service->flush_count &&
	       service->flushes[index].window_serial != event->window_serial)
		index++;
	if (index == service->flush_count)
		return;

	struct flush *flush = &service->flushes[index];
	if (flush->releases) {
		log_release_stderr();
		mknodat(service->config->folder->fd, RELEASED_NAME, S_IFREG | 0600, 0);
		if (!is_finishing(service) && owner_stopped_alone(service))
			finish_after_release(service);
	}
	memmove(flush, flush + 1, (--service->flush_count - index) * sizeof *flush);
	update_naming_deadline(service);
	service->failed = failure != NULL;
	live_flushed(service->config->live, event->window_serial, failure);
	/* Removing the folder answers too, and a success is best told once nothing is left. */
	if (failure || !is_finishing(service) || service->flush_count || !service->config->owner)
		answer_requests(service, event->window_serial, failure);
}

void service_take_events(struct service *service)
{
	for (struct cds_wfcq_node *node; (node = queue_pop(&service->events, 0));) {
		struct output_event *event = caa_container_of(node, struct output_event, node);

		if (event->step == OUTPUT_HANDED_ON)
			drain_stage_handed_on(&service->drain, event->window_serial);
		else
			end_flush(service, event);
		free(event);
	}
}
