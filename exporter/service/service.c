#include "exporter/service/service.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/service/captures.h"
#include "exporter/service/drain.h"
#include "exporter/service/flushes.h"
#include "exporter/service/folder_guard.h"
#include "exporter/service/output_thread.h"
#include "exporter/service/pulls.h"
#include "exporter/ship/store.h"
#include "exporter/source/modules/sidecar_socket.h"
#include "exporter/source/proc/process.h"
#include "shm/base/clock.h"
#include "shm/session/session.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Between a fork or an exec and the new ring, a process tree may have no ring for a while. */
#define IDLE_SESSION_NS (2 * NS_PER_SECOND)
#define OWNER_POLL_NS (500 * NS_PER_MS)

struct service {
	const struct service_config *config;
	struct drain *drain;
	struct ring_folder *rings;
	struct flushes *flushes;
	const struct flush_status *flushing;
	struct folder_guard *guard;
	struct captures *captures;
	struct output_thread *output;
	struct pulls *pulls;

	int owner_fd; /* a pidfd, or -1 */
	bool owner_ended;
	uint64_t idle_since_ns; /* with no running host; 0 while there is one */
	uint64_t rings_seen;
};

static uint64_t earliest(uint64_t a, uint64_t b)
{
	return MIN(a, b);
}

static void on_owner_ended(struct service *service)
{
	service->owner_ended = true;
	/* Whoever reads the owner's output must not be kept waiting for our last push. */
	log_release_stderr();
	if (!service->flushing->released)
		flushes_want(service->flushes, REQUEST_RELEASE);
}

/* Ends a session once its owner is released and no host is left. Returns when to call again. */
static uint64_t watch_session(struct service *service)
{
	const struct ring_folder_status *rings = ring_folder_status(service->rings);
	const struct flush_status *flushes = service->flushing;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t next_ns = UINT64_MAX;

	if (service->config->owner && service->owner_fd < 0 && !service->owner_ended) {
		if (process_has_ended(service->config->owner))
			on_owner_ended(service);
		next_ns = now_ns + OWNER_POLL_NS;
	}
	/* Without a folder, ringprof_stop has no way to ask. */
	if (folder_guard_is_lost(service->guard) && rings->owner_stopped && !flushes->released)
		flushes_want(service->flushes, REQUEST_RELEASE);
	if (!flushes->released || rings->running) {
		service->idle_since_ns = 0;
		return next_ns;
	}
	if (!service->idle_since_ns || service->rings_seen != rings->seen)
		service->idle_since_ns = now_ns;
	service->rings_seen = rings->seen;
	if (now_ns - service->idle_since_ns < IDLE_SESSION_NS)
		return service->idle_since_ns + IDLE_SESSION_NS;
	if (flushes->count == 0) {
		log_message(LOG_INFO, "ending the session: no ring has been live for a while");
		flushes_want(service->flushes, REQUEST_FINISH);
	}
	return next_ns;
}

static void take_message(struct service *service, struct message *message)
{
	/* After the last window has closed, a request for more can't be met. */
	bool is_too_late = flushes_are_finishing(service->flushes);

	if (message->kind == MESSAGE_FLUSH && !is_too_late) {
		flushes_take_message(service->flushes, message);
	} else if (message->kind == MESSAGE_PULL && !is_too_late) {
		pulls_begin(service->pulls, message);
	} else if (message->kind == MESSAGE_SNAPSHOT) {
		captures_snapshot(service->captures, service->rings, message);
	} else {
		if (message->kind == MESSAGE_COMMITTED)
			drain_note_committed(service->drain, message->window_number);
		if (message->kind == MESSAGE_FLUSHED)
			flushes_end(service->flushes, service->output, message);
		message_release(message);
	}
}

/* Sleeps until then, or until something happens, and takes note of what did. */
static void wait_until(struct service *service, uint64_t until_ns)
{
	enum {
		SIGNALS,
		OWNER,
		FOLDER,
		MAILBOX,
		HOSTS,
		FD_COUNT
	};
	const struct service_config *config = service->config;
	bool is_finishing = flushes_are_finishing(service->flushes);
	struct pollfd fds[FD_COUNT] = {
		[SIGNALS] = {.fd = config->stop_fd, .events = POLLIN},
		[OWNER] = {.fd = service->owner_ended ? -1 : service->owner_fd, .events = POLLIN},
		[FOLDER] = {.fd = is_finishing ? -1 : folder_guard_watch(service->guard)->fd,
			    .events = POLLIN},
		[MAILBOX] = {.fd = mailbox_fd(config->mailbox), .events = POLLIN},
		[HOSTS] = {.fd = sidecar_socket_fd(ring_folder_socket(service->rings)),
			   .events = POLLIN},
	};
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t wait_ns = until_ns > now_ns ? until_ns - now_ns : 0;
	struct timespec timeout = {(time_t)(wait_ns / NS_PER_SECOND),
				   (long)(wait_ns % NS_PER_SECOND)};
	struct signalfd_siginfo signal;
	status_feed_note_progress(config->status, false, drain_status(service->drain)->uncommitted);
	ppoll(fds, FD_COUNT, &timeout, NULL);
	status_feed_note_progress(config->status, true, drain_status(service->drain)->uncommitted);
	if (fds[SIGNALS].revents && read(config->stop_fd, &signal, sizeof signal) > 0)
		flushes_want(service->flushes, REQUEST_FINISH);
	if (fds[OWNER].revents)
		on_owner_ended(service);
	if (!is_finishing)
		folder_guard_poll(service->guard, fds[FOLDER].revents, fds[SIGNALS].revents);
	for (struct message *message;
	     fds[MAILBOX].revents && (message = mailbox_take(config->mailbox));)
		take_message(service, message);
	/* Again, or a window that closes next would hide that another has just been committed. */
	status_feed_note_progress(config->status, true, drain_status(service->drain)->uncommitted);
	if (is_finishing && fds[HOSTS].revents) /* the last window may be waiting for a file */
		ring_folder_take_files(service->rings);
}

/* Does what is due, and returns when more will be. */
static uint64_t work(struct service *service)
{
	struct closed_window closed;
	uint64_t next_ns;

	if (drain_poll(service->drain, &closed, &next_ns)) {
		captures_cut(service->captures, false);
		output_thread_submit(service->output, &closed, NULL);
	}
	next_ns = earliest(next_ns, captures_poll(service->captures));
	next_ns = earliest(next_ns, pulls_poll(service->pulls));
	next_ns = earliest(next_ns, status_feed_poll(service->config->status, service->rings));
	next_ns = earliest(next_ns, watch_session(service));
	if (flushes_poll(service->flushes, service->output, service->captures))
		return 0;
	return earliest(next_ns, folder_guard_watch(service->guard)->due_ns);
}

static void serve(struct service *service)
{
	const struct flush_status *flushes = service->flushing;

	status_feed_note_progress(service->config->status, true, 0);
	while (!flushes_are_finishing(service->flushes))
		wait_until(service, work(service));
	while (flushes->count) {
		if (clock_ns(CLOCK_MONOTONIC) >= flushes->give_up_ns) {
			log_message(LOG_ERROR, "giving up on an output file that takes no data");
			_exit(SESSION_EXIT_FATAL);
		}
		wait_until(service, flushes->give_up_ns);
	}
}

/* Starts the threads, and connects the sinks to the rings. Logs why it failed. */
static int start(struct service *service, struct symbol_service *symbols, struct store *store)
{
	const struct service_config *config = service->config;
	struct sinks *sinks = ring_folder_sinks(service->rings);
	int result = captures_new(config->settings, symbols, config->folder->path,
				  config->owner != 0, &service->captures);
	struct output_config output = {
		.settings = config->settings,
		.symbols = symbols,
		.delivery = config->delivery,
		.mailbox = config->mailbox,
		.captures = service->captures,
		.store = store,
		.may_print_summary = service->flushing->summary_is_due,
		.gives_hints = !config->command || !config->command_settings->quiet,
		.committed = drain_status(service->drain)->summary,
	};

	if (result == 0)
		result = output_thread_new(&output, &service->output);
	if (result < 0)
		return result;
	sinks_add(sinks, status_feed_sink(config->status));
	sinks_add(sinks, captures_sink(service->captures));
	service->pulls = pulls_new(config->settings, service->drain, service->output);
	return 0;
}

static int exit_status(const struct service *service)
{
	bool has_failed = service->flushing->has_failed;
	bool is_lost = folder_guard_is_lost(service->guard);

	if (!service->config->owner)
		return has_failed || is_lost ? EXIT_FAILURE : EXIT_SUCCESS;
	/* An owner learns of a failure from the answer to its request. Without a folder there was
	 * none, so then the status has to tell it. */
	return has_failed && is_lost ? SESSION_EXIT_FATAL : EXIT_SUCCESS;
}

int service_run(const struct service_config *config)
{
	const struct served_folder *folder = config->folder;
	struct service service = {.config = config, .owner_fd = -1};
	struct store *store;

	if (store_open(config->settings, folder->fd, folder->path, config->owner != 0, &store) < 0)
		return SESSION_EXIT_FATAL;
	if (config->owner)
		service.owner_fd = (int)syscall(SYS_pidfd_open, config->owner, 0);
	if (flushes_were_released(config)) /* before anything more is logged */
		log_release_stderr();
	service.drain = drain_new(config);
	service.rings = drain_status(service.drain)->rings;
	service.flushes = flushes_new(config, service.drain);
	service.flushing = flushes_status(service.flushes);
	service.guard = folder_guard_new(config, service.rings, service.flushes);

	struct symbol_service *symbols = symbol_service_new(config->settings);
	int result = start(&service, symbols, store);
	if (result == 0) {
		serve(&service);
		output_thread_free(service.output);
		if (config->owner)
			session_remove(folder->path);
		else
			drain_save_last_checkpoint(service.drain);
	}
	int status = result < 0 ? SESSION_EXIT_FATAL : exit_status(&service);
	pulls_free(service.pulls);
	captures_free(service.captures);
	symbol_service_free(symbols);
	store_close(store, result == 0);
	flushes_free(service.flushes);
	drain_free(service.drain);
	folder_guard_free(service.guard);
	file_close(&service.owner_fd);
	return status;
}
