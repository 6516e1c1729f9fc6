/*
 * How other threads reach the drain thread, which never waits for them. Control threads send
 * requests and wait for the answers. The output thread reports its progress.
 */
#ifndef EXPORTER_SERVICE_MAILBOX_H
#define EXPORTER_SERVICE_MAILBOX_H

#include "exporter/model/profile.h"
#include "shm/base/error.h"
#include "shm/ring/layout.h"

#define MAILBOX_MAX_REQUESTS 16

enum message_kind {
	/* Requests. */
	MESSAGE_FLUSH,
	MESSAGE_PULL,
	MESSAGE_SNAPSHOT,
	/* Reports on a window. */
	MESSAGE_COMMITTED, /* in the order of the windows */
	MESSAGE_FLUSHED,   /* later, if it was closed for a flush */
};

/* Asks for the samples of the next `duration_ns`, and the live heap after that. Without a
 * duration, the allocations are all that the hosts have made, ended ones too. */
struct pull_request {
	unsigned types; /* not empty */
	uint64_t duration_ns;
	char app[SEGMENT_APP_BYTES]; /* "" for all hosts */
	bool labels_hosts;           /* with LABEL_HOST */
};

struct message {
	enum message_kind kind;
	struct pull_request pull;
	int fd;                 /* for a snapshot: an empty file, which the message owns */
	uint64_t window_number; /* for a report */

	/* The answer to a request, or how a flush went. */
	int result;
	struct error failure;
	struct profile *profile;
};

struct mailbox;

/* `stop_fd` is borrowed. Once it is readable, whoever waits for an answer gets -ESHUTDOWN. */
int mailbox_new(int stop_fd, struct mailbox **out);
/* When no other thread is left to use it. Accepts NULL. */
void mailbox_free(struct mailbox *mailbox);

/* For the drain thread. The descriptor is readable when mailbox_take may have a message. */
int mailbox_fd(const struct mailbox *mailbox);
/* NULL when there is none. Each message must be answered or released, on any thread. */
struct message *mailbox_take(struct mailbox *mailbox);
void message_answer(struct message *message);
void message_release(struct message *message);

/* For the other threads. */

/* Wakes the drain thread without a message. */
void mailbox_wake(struct mailbox *mailbox);
/* `failure` is NULL for a success. Never waits. */
void mailbox_report(struct mailbox *mailbox, enum message_kind kind, uint64_t window_number,
		    const char *failure);

/* These three wait for their answer. Flushes and pulls fail with -EBUSY past MAILBOX_MAX_REQUESTS.
 * Snapshots don't count, since CONTROL_MAX_SLOW_COMMANDS already limits them. */
int mailbox_flush(struct mailbox *mailbox, uint64_t timeout_ns, struct error *error);
int mailbox_pull(struct mailbox *mailbox, const struct pull_request *pull, struct profile **out,
		 struct error *error);
/* Fills the empty file `fd` with all that the rings hold. */
int mailbox_snapshot(struct mailbox *mailbox, int fd);

#endif
