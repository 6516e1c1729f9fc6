#include "exporter/service/service.h"
#include "exporter/base/log.h"
#include "exporter/output/files/output.h"
#include "exporter/service/mailbox.h"
#include "exporter/service/service_state.h"
#include "exporter/service/snapshot_desk.h"
#include "exporter/symbolize/symbolizer.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <urcu/compiler.h>

/* Between a fork or an exec and the new ring, a process tree may have no live ring. */
#define GRACE_NS (2 * NS_PER_SECOND)
#define OWNER_POLL_NS (500 * NS_PER_MS)

static void on_folder_news(void *context, const char *name)
{
	struct service *service = context;

	if (!name)
		service->look_at_folder = true;
	ring_folder_notice(service->drain.rings, name);
	if (!name || !strchr(name, '.')) /* rings, drafts and our own files need no look */
		service->look_for_requests = true;
}

static void on_owner_ended(struct service *service)
{
	service->owner_ended = true;
	/* Whoever reads the owner's output must not be kept waiting for our last push. */
	log_release_stderr();
	if (!service->released)
		want(service, REQUEST_RELEASE);
}

/* Returns when to look again. */
static uint64_t watch_session(struct service *service)
{
	const struct ring_census *census = ring_folder_census(service->drain.rings);
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t next_ns = UINT64_MAX;

	if (service->config->owner && service->owner_fd < 0 && !service->owner_ended) {
		if (process_has_ended(service->config->owner))
			on_owner_ended(service);
		next_ns = now_ns + OWNER_POLL_NS;
	}
	/* Without a folder, ringprof_stop has no way to ask. */
	if (service->lost_folder && census->owner_stopped && !service->released)
		want(service, REQUEST_RELEASE);
	if (!service->released || census->live) {
		service->quiet_since_ns = 0;
		return next_ns;
	}
	if (!service->quiet_since_ns || service->rings_seen != census->seen)
		service->quiet_since_ns = now_ns;
	service->rings_seen = census->seen;
	if (now_ns - service->quiet_since_ns < GRACE_NS)
		return service->quiet_since_ns + GRACE_NS;
	if (service->flush_count == 0) {
		log_message(LOG_INFO, "ending the session: no ring has been live for a while");
		want(service, REQUEST_FINISH);
	}
	return next_ns;
}

static void wait_for_news(struct service *service, uint64_t until_ns)
{
	bool finishing = is_finishing(service);
	struct pollfd fds[] = {
		{.fd = service->config->stop_fd, .events = POLLIN},
		{.fd = service->owner_ended ? -1 : service->owner_fd, .events = POLLIN},
		{.fd = finishing ? -1 : service->watch.fd, .events = POLLIN},
		{.fd = service->events.wake_fd, .events = POLLIN},
		{.fd = host_calls_fd(ring_folder_calls(service->drain.rings)), .events = POLLIN},
		{.fd = finishing ? -1 : live_wake_fd(service->config->live), .events = POLLIN},
		{.fd = service->snapshot_fd, .events = POLLIN},
	};
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t wait_ns = until_ns > now_ns ? until_ns - now_ns : 0;
	struct timespec timeout = {(time_t)(wait_ns / NS_PER_SECOND),
				   (long)(wait_ns % NS_PER_SECOND)};
	struct signalfd_siginfo signal;

	live_rest(service->config->live, &service->drain);
	ppoll(fds, sizeof fds / sizeof *fds, &timeout, NULL);
	if (fds[0].revents && read(fds[0].fd, &signal, sizeof signal) > 0)
		want(service, REQUEST_FINISH);
	if (fds[1].revents)
		on_owner_ended(service);
	if (!finishing && (fds[2].revents || clock_ns(CLOCK_MONOTONIC) >= service->watch.due_ns))
		folder_watch_read(&service->watch, on_folder_news, service);
	if (!finishing && (service->look_at_folder || fds[0].revents))
		service_check_folder(service);
	if (fds[3].revents)
		service_take_events(service);
	live_wake(service->config->live, &service->drain);
	if (finishing && fds[4].revents) /* the last window may be waiting for a file */
		ring_folder_take_calls(service->drain.rings, NULL);
	if (fds[sizeof fds / sizeof *fds - 1].revents)
		snapshot_desk_serve(service->drain.rings, service->capture);
}

static uint64_t earliest(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

/* Does what is due, and returns when more will be. */
static uint64_t work(struct service *service)
{
	uint64_t next_ns;
	struct output_job *job = drain_stage_poll(&service->drain, &next_ns);

	if (job) {
		capture_stage_cut(service->capture, false);
		output_stage_submit(service->output, job);
	}
	next_ns = earliest(next_ns, capture_stage_poll(service->capture));
	if (live_work(service->config->live, &service->drain, service->output, &next_ns))
		want(service, REQUEST_FLUSH);
	next_ns = earliest(next_ns, watch_session(service));
	if (service->look_for_requests && service->flush_count < MAX_FLUSHES)
		service_take_requests(service);
	if (service->flush_count < MAX_FLUSHES &&
	    host_calls_take_flushes(ring_folder_calls(service->drain.rings),
				    service->drain.window->serial))
		want(service, REQUEST_FLUSH);
	if (service->wanted == REQUEST_FINISH ||
	    (service->wanted && service->flush_count < MAX_FLUSHES)) {
		service_begin_flush(service);
		return 0;
	}
	return earliest(next_ns, service->watch.due_ns);
}

static void serve(struct service *service)
{
	live_wake(service->config->live, &service->drain);
	while (!is_finishing(service))
		wait_for_news(service, work(service));
	while (service->flush_count) {
		if (clock_ns(CLOCK_MONOTONIC) >= service->give_up_ns) {
			log_message(LOG_ERROR, "giving up on an output file that takes no data");
			_exit(SESSION_EXIT_FATAL);
		}
		wait_for_news(service, service->give_up_ns);
	}
}

/* A window's age counts from its start, so a longer one could be too old as soon as it closes. */
static uint64_t window_length_ns(const struct settings *settings)
{
	return settings->server ? earliest(settings->interval_ns, settings->spool_max_age_ns / 2)
				: settings->interval_ns;
}

int service_run(const struct service_config *config)
{
	struct service service = {.config = config, .owner_fd = -1, .look_for_requests = true};
	int result = queue_init(&service.events);

	if (result < 0) {
		log_message(LOG_ERROR, "can't make an eventfd: %s", strerror(-result));
		return SESSION_EXIT_FATAL;
	}
	struct store *store;
	if (store_open(config->settings, config->folder->fd, config->folder->path,
		       config->owner != 0, &store) < 0) {
		queue_fini(&service.events);
		return SESSION_EXIT_FATAL;
	}
	if (config->owner) {
		service.owner_fd = (int)syscall(SYS_pidfd_open, config->owner, 0);
		service.released = faccessat(config->folder->fd, RELEASED_NAME, F_OK, 0) == 0;
	}
	if (service.released)
		log_release_stderr();
	service.summary_due = config->summary && !service.released;
	folder_watch_init(&service.watch, config->folder->path, SERVED_FOLDER_LOCK_NAME);
	drain_stage_init(&service.drain, config->folder->fd, config->folder->path, config->owner,
			 window_length_ns(config->settings));
	if (config->command)
		service.drain.unprofiled = unprofiled_new(
			config->command_settings, config->folder->path, config->owner,
			config->command, checkpoint_summary_has_weight(&service.drain.summary));
	if (output_needs_timeline(config->settings))
		drain_stage_keep_timeline(&service.drain);

	struct symbol_service *symbols = symbol_service_new(config->settings);
	result = capture_stage_new(config->settings, symbols, config->folder->path,
				   config->owner != 0, &service.capture);

	struct output_config output = {
		.settings = config->settings,
		.symbols = symbols,
		.delivery = config->delivery,
		.events = &service.events,
		.capture = service.capture,
		.store = store,
		.summary = service.summary_due,
		.gives_hints = !config->command || !config->command_settings->quiet,
		.committed = service.drain.summary,
	};
	if (result == 0)
		result = output_stage_new(&output, &service.output);
	if (result == 0) {
		ring_folder_set_tap(service.drain.rings, capture_stage_tap(service.capture));
		service.snapshot_fd = snapshot_desk_open();
		serve(&service);
		snapshot_desk_close();
		output_stage_free(service.output);
		if (config->owner)
			session_remove(config->folder->path);
		else
			drain_stage_sign_off(&service.drain);
	}
	capture_stage_free(service.capture);
	symbol_service_free(symbols);
	store_close(store, result == 0);

	for (struct cds_wfcq_node *node; (node = queue_pop(&service.events, 0));)
		free(caa_container_of(node, struct output_event, node));
	drain_stage_fini(&service.drain);
	folder_watch_fini(&service.watch);
	queue_fini(&service.events);
	if (service.owner_fd >= 0)
		close(service.owner_fd);
	/* Without a folder there was no answer, so only the status can tell an owner. */
	if (result < 0 || (config->owner && service.failed && service.lost_folder))
		return SESSION_EXIT_FATAL;
	/* An owner learns of a failure from the answer, and would take any other status for a
	 * crash. */
	return (service.failed || service.lost_folder) && !config->owner ? EXIT_FAILURE
									 : EXIT_SUCCESS;
}
