#include "exporter/service/flushes.h"

#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/source/modules/sidecar_socket.h"
#include "shm/base/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_FLUSHES 4 /* each holds a window; further requests share the next */
#define MAX_FILE_WAITERS 64
#define MIN_NAMING_NS NS_PER_SECOND
/* Past the last deadline, for writing files. Only an output that blocks takes this long. */
#define STUCK_NS (60 * NS_PER_SECOND)
/* This file in the folder tells an exporter that is started again that the owner was released. */
#define RELEASED_NAME "released"

/* Someone who waits for a flush. With neither of the two pointers, it is a request's file. */
struct waiter {
	struct cds_list_head link;
	uint64_t window_number; /* of the flush that answers it */
	struct message *message;
	struct host_connection *connection;
	struct session_pending file;
};

struct flushes {
	struct flush_status status;
	struct flush {
		uint64_t window_number;
		uint64_t naming_deadline_ns;
		bool releases;
	} under_way[MAX_FLUSHES + 1]; /* oldest first; one spare, to finish with */
	const struct service_config *config;
	struct drain *drain;
	struct ring_folder *rings;
	struct cds_list_head waiters;
	size_t file_waiter_count;
	bool folder_has_changed;
};

static const struct ring_folder_status *ring_status(const struct flushes *flushes)
{
	return ring_folder_status(flushes->rings);
}

bool flushes_were_released(const struct service_config *config)
{
	return config->owner && faccessat(config->folder->fd, RELEASED_NAME, F_OK, 0) == 0;
}

struct flushes *flushes_new(const struct service_config *config, struct drain *drain)
{
	bool released = flushes_were_released(config);
	struct flushes *flushes = MEMORY_NEW(
		flushes,
		.status = {.released = released, .summary_is_due = config->summary && !released},
		.config = config, .drain = drain, .rings = drain_status(drain)->rings,
		.folder_has_changed = true);

	CDS_INIT_LIST_HEAD(&flushes->waiters);
	return flushes;
}

void flushes_free(struct flushes *flushes)
{
	struct waiter *waiter, *next;

	cds_list_for_each_entry_safe (waiter, next, &flushes->waiters, link) {
		if (waiter->message)
			message_release(waiter->message);
		if (waiter->connection)
			sidecar_socket_hang_up(ring_folder_socket(flushes->rings),
					       waiter->connection);
		free(waiter);
	}
	free(flushes);
}

const struct flush_status *flushes_status(const struct flushes *flushes)
{
	return &flushes->status;
}

void flushes_want(struct flushes *flushes, enum session_request_kind kind)
{
	flushes->status.wanted = MAX(flushes->status.wanted, kind);
}

static struct waiter *add_waiter(struct flushes *flushes, enum session_request_kind kind)
{
	struct waiter *waiter = memory_zeroed(1, sizeof *waiter);

	waiter->window_number = ring_status(flushes)->window_number;
	cds_list_add_tail(&waiter->link, &flushes->waiters);
	flushes_want(flushes, kind);
	return waiter;
}

void flushes_take_message(struct flushes *flushes, struct message *message)
{
	add_waiter(flushes, REQUEST_FLUSH)->message = message;
}

void flushes_note_folder_change(struct flushes *flushes)
{
	flushes->folder_has_changed = true;
}

static bool is_waiting(const struct flushes *flushes, const struct session_pending *file)
{
	const struct waiter *waiter;

	cds_list_for_each_entry (waiter, &flushes->waiters, link)
		if (strcmp(waiter->file.name, file->name) == 0)
			return true;
	return false;
}

static void take_files(struct flushes *flushes)
{
	struct session_pending listed[MAX_FILE_WAITERS];
	int count = session_request_list(flushes->config->folder->path, listed, MAX_FILE_WAITERS);

	flushes->folder_has_changed = false;
	for (int i = 0; i < count && flushes->file_waiter_count < MAX_FILE_WAITERS; i++) {
		if (is_waiting(flushes, &listed[i]))
			continue;
		/* A sidecar has no owner to release, and no request ends it. */
		add_waiter(flushes, flushes->config->owner ? listed[i].kind : REQUEST_FLUSH)->file =
			listed[i];
		flushes->file_waiter_count++;
	}
}

static void update_naming_deadline(const struct flushes *flushes, struct output_thread *output)
{
	output_thread_set_naming_deadline(output, flushes->status.count
							  ? flushes->under_way[0].naming_deadline_ns
							  : UINT64_MAX);
}

static void begin(struct flushes *flushes, struct output_thread *output, struct captures *captures)
{
	const struct service_config *config = flushes->config;
	enum session_request_kind kind = flushes->status.wanted;
	uint64_t timeout_ns = config->settings->stop_timeout_ns;
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	/* Leave time for the server: a profile without some names is better than none. */
	uint64_t naming_ns =
		config->settings->server ? timeout_ns / 4 * 3 : MAX(timeout_ns, MIN_NAMING_NS);
	enum close_reason last = config->owner ? CLOSE_FOR_GOOD : CLOSE_LAST;
	enum close_reason other = kind == REQUEST_RELEASE ? CLOSE_RELEASE : CLOSE_FLUSH;
	struct closed_window closed =
		drain_close(flushes->drain, kind == REQUEST_FINISH ? last : other);
	struct flush_order order = {
		.prints_summary = kind != REQUEST_FLUSH && flushes->status.summary_is_due,
		.needs_files = kind == REQUEST_FLUSH || flushes->status.summary_is_due,
		.is_last = kind == REQUEST_FINISH,
		.deadline_ns = now_ns + timeout_ns,
	};

	if (kind != REQUEST_FLUSH) {
		if (config->owner && !flushes->status.released && ring_status(flushes)->seen == 0 &&
		    !checkpoint_summary_has_weight(&drain_status(flushes->drain)->summary))
			log_message(LOG_WARNING,
				    "no process was profiled, so the profile is empty");
		flushes->status.summary_is_due = false;
		flushes->status.released = true;
	}
	if (kind == REQUEST_FINISH)
		flushes->status.give_up_ns = order.deadline_ns + STUCK_NS;
	flushes->status.wanted = 0;
	flushes->under_way[flushes->status.count++] =
		(struct flush){closed.number, now_ns + naming_ns, kind == REQUEST_RELEASE};
	captures_cut(captures, kind != REQUEST_FLUSH);
	if (order.needs_files)
		captures_check_files(captures);
	update_naming_deadline(flushes, output);
	output_thread_submit(output, &closed, &order);
}

bool flushes_poll(struct flushes *flushes, struct output_thread *output, struct captures *captures)
{
	struct sidecar_socket *socket = ring_folder_socket(flushes->rings);
	bool has_room = flushes->status.count < MAX_FLUSHES;

	if (has_room && flushes->folder_has_changed)
		take_files(flushes);
	for (struct host_connection *host; has_room && (host = sidecar_socket_take_flush(socket));)
		add_waiter(flushes, REQUEST_FLUSH)->connection = host;
	if (flushes->status.wanted != REQUEST_FINISH && !(flushes->status.wanted && has_room))
		return false;
	begin(flushes, output, captures);
	return true;
}

static void answer_waiters(struct flushes *flushes, const struct message *report)
{
	const char *failure = report->result < 0 ? report->failure.text : NULL;
	/* Removing a session's folder answers its files. An owner should hear of success only then,
	 * when nothing is left behind. */
	bool leaves_files = !failure && flushes_are_finishing(flushes) && !flushes->status.count &&
			    flushes->config->owner;
	struct waiter *waiter, *next;

	cds_list_for_each_entry_safe (waiter, next, &flushes->waiters, link) {
		if (waiter->window_number > report->window_number)
			continue;
		if (waiter->message) {
			waiter->message->result = report->result;
			waiter->message->failure = report->failure;
			message_answer(waiter->message);
		} else if (waiter->connection) {
			sidecar_socket_answer_flush(ring_folder_socket(flushes->rings),
						    waiter->connection, failure != NULL);
		} else {
			if (!leaves_files)
				session_request_answer(flushes->config->folder->path, &waiter->file,
						       failure);
			flushes->file_waiter_count--;
		}
		cds_list_del(&waiter->link);
		free(waiter);
	}
	flushes->folder_has_changed = true;
}

static void end_release(struct flushes *flushes)
{
	log_release_stderr();
	mknodat(flushes->config->folder->fd, RELEASED_NAME, S_IFREG | 0600, 0);
	if (flushes_are_finishing(flushes) || !ring_status(flushes)->owner_stopped ||
	    ring_status(flushes)->running)
		return;
	/* The owner was the only host. With nothing new to send, we finish without another flush,
	 * so that a server that is down gets no second wait. */
	if (!drain_is_idle(flushes->drain))
		flushes_want(flushes, REQUEST_FINISH);
	else
		flushes->status.give_up_ns = clock_ns(CLOCK_MONOTONIC) + STUCK_NS;
}

void flushes_end(struct flushes *flushes, struct output_thread *output,
		 const struct message *report)
{
	size_t index = 0;

	while (index < flushes->status.count &&
	       flushes->under_way[index].window_number != report->window_number)
		index++;
	if (index == flushes->status.count)
		return;

	struct flush *flush = &flushes->under_way[index];
	if (flush->releases)
		end_release(flushes);
	memmove(flush, flush + 1, (--flushes->status.count - index) * sizeof *flush);
	update_naming_deadline(flushes, output);
	flushes->status.has_failed = report->result < 0;
	answer_waiters(flushes, report);
}
