/* The inside of a service, shared by the service*.c files alone. */
#ifndef EXPORTER_SERVICE_SERVICE_STATE_H
#define EXPORTER_SERVICE_SERVICE_STATE_H

#include "exporter/service/drain.h"
#include "exporter/service/service.h"
#include "exporter/source/rings/folder_watch.h"
#include "shm/session/request.h"

#define MAX_REQUESTS 64
#define MAX_FLUSHES 4 /* each holds a window; further requests share the next */
/* So that an exporter that is started again knows. */
#define RELEASED_NAME "released"

struct flush {
	uint64_t window_serial;
	uint64_t naming_deadline_ns;
	bool releases;
};

struct pending_request {
	struct session_pending request;
	uint64_t window_serial; /* of the flush that answers it */
};

struct service {
	const struct service_config *config;
	struct folder_watch watch;
	struct drain_stage drain;
	struct output_stage *output;
	struct capture_stage *capture;
	int snapshot_fd;
	struct queue events;
	int owner_fd; /* a pidfd, or -1 */
	bool owner_ended;

	struct flush flushes[MAX_FLUSHES + 1]; /* under way, oldest first; one spare, to finish */
	size_t flush_count;
	struct pending_request requests[MAX_REQUESTS];
	size_t request_count;
	bool look_for_requests;
	enum session_request_kind wanted; /* the most that is asked for, and not yet begun; or 0 */

	bool released;
	bool summary_due;
	uint64_t quiet_since_ns; /* with no live ring; 0 while there is one */
	uint64_t rings_seen;
	uint64_t give_up_ns; /* 0 until the last flush has begun */
	bool failed;         /* the latest flush */
	bool look_at_folder;
	bool lost_folder; /* it is gone, and was not made again */
};

static inline bool is_finishing(const struct service *service)
{
	return service->give_up_ns != 0;
}

static inline void want(struct service *service, enum session_request_kind kind)
{
	if (service->wanted < kind)
		service->wanted = kind;
}

/* Acts if the folder has been removed or replaced. */
void service_check_folder(struct service *service);
/* Notes what the requests in the folder ask for. */
void service_take_requests(struct service *service);
/* Of the kind that is wanted. */
void service_begin_flush(struct service *service);
/* Those of the output stage, by which flushes end and requests are answered. */
void service_take_events(struct service *service);

#endif
