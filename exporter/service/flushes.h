/*
 * A flush closes the open window, writes the files, and waits for the server. This file keeps the
 * flushes that are under way, and answers whoever asked for one. For the drain thread.
 */
#ifndef EXPORTER_SERVICE_FLUSHES_H
#define EXPORTER_SERVICE_FLUSHES_H

#include "exporter/service/captures.h"
#include "exporter/service/drain.h"
#include "exporter/service/mailbox.h"
#include "exporter/service/output_thread.h"
#include "exporter/service/service.h"
#include "shm/session/request.h"

#include <urcu/list.h>

struct flushes;

struct flush_status {
	enum session_request_kind wanted; /* the most that is asked for, and not yet begun; or 0 */
	bool released;                    /* the session's owner no longer waits for us */
	bool summary_is_due;
	bool has_failed;     /* the latest */
	uint64_t give_up_ns; /* CLOCK_MONOTONIC; 0 until the last flush has begun */
	size_t count;        /* under way */
};

/* Whether the session's owner stopped waiting while an earlier exporter ran. */
bool flushes_were_released(const struct service_config *config);
/* `config` and `drain` are borrowed. */
struct flushes *flushes_new(const struct service_config *config, struct drain *drain);
/* Before the drain's. Whoever still waits gets no answer. */
void flushes_free(struct flushes *flushes);
const struct flush_status *flushes_status(const struct flushes *flushes);

void flushes_want(struct flushes *flushes, enum session_request_kind kind);
/* Takes a MESSAGE_FLUSH. */
void flushes_take_message(struct flushes *flushes, struct message *message);
/* A request's file may have appeared in the folder. */
void flushes_note_folder_change(struct flushes *flushes);

/* Takes the requests of the folder and of a sidecar's hosts. Returns whether it began a flush. */
bool flushes_poll(struct flushes *flushes, struct output_thread *output, struct captures *captures);
/* For a MESSAGE_FLUSHED, which it leaves to the caller. */
void flushes_end(struct flushes *flushes, struct output_thread *output,
		 const struct message *report);

static inline bool flushes_are_finishing(const struct flushes *flushes)
{
	return flushes_status(flushes)->give_up_ns != 0;
}

#endif
