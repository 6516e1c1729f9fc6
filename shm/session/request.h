/*
 * Requests from a session's owner to its exporter. A request is an empty file in the session's
 * folder, whose name gives its kind, so it appears atomically (inotify: IN_CREATE). The exporter
 * answers by removing it, after writing any failure into it. The requester reads that through its
 * own descriptor, so the exporter may remove the whole folder at once. Ordinary threads only.
 */
#ifndef SHM_SESSION_REQUEST_H
#define SHM_SESSION_REQUEST_H

#include "shm/session/session.h"

struct session_pending {
	enum session_request_kind kind;
	char name[64]; /* unique; a request is listed until it is answered */
};

/* The exporter's side. Fills `requests` with up to `capacity` of those that the folder's owner has
 * made, and returns how many, or -errno. */
int session_request_list(const char *folder, struct session_pending *requests, size_t capacity);
/* `failure` is NULL when all was delivered, and otherwise describes the cause. Answer before
 * calling session_remove, since a removed request looks like a success. */
void session_request_answer(const char *folder, const struct session_pending *request,
			    const char *failure);

/* The requester's side, for a caller that has other things to wait for. Returns a descriptor to
 * pass to session_request_poll and then close, or -errno: -ENOENT when the session has ended. */
int session_request_send(const char *folder, enum session_request_kind kind, struct error *error);
/* Never waits. -EINPROGRESS until the answer is there; then as session_request. */
int session_request_poll(int request_fd, struct error *error);

#endif
