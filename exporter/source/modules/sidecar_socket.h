/* A sidecar's end of shm/session/host_socket.h: the files that hosts offer, and their requests to
 * flush. One thread. Nothing here waits, whatever a peer does or leaves undone. */
#ifndef EXPORTER_SOURCE_MODULES_SIDECAR_SOCKET_H
#define EXPORTER_SOURCE_MODULES_SIDECAR_SOCKET_H

#include "shm/session/host_socket.h"

#include <sys/types.h>

struct host_calls;

/* `uid` is the sender's, as the kernel tells it. Anyone may claim any `id`. */
struct offer_sink {
	/* Takes `fd`, which may be of any kind. */
	void (*file)(void *context, const uint8_t *id, uid_t uid, uint32_t number, int fd);
	/* After each offer. `was_asked`: a host_calls_ask is over, answered or not. */
	void (*end)(void *context, const uint8_t *id, bool was_asked);
	void *context;
};

/* `folder` is borrowed. */
struct host_calls *host_calls_new(const char *folder);
/* Makes the socket anew, after the folder was. Accepts NULL. */
void host_calls_listen(struct host_calls *calls);
void host_calls_free(struct host_calls *calls);
/* Readable when host_calls_take has work; -1 for NULL. */
int host_calls_fd(const struct host_calls *calls);
void host_calls_take(struct host_calls *calls, const struct offer_sink *sink);

/* Asks a host for its perf map, and its modules from `first` on. -EAGAIN: ask again shortly. */
int host_calls_ask(struct host_calls *calls, const uint8_t id[SEGMENT_ID_BYTES], uint32_t first);

/* Whether hosts have newly asked to flush. They then wait for this window. Both accept NULL. */
bool host_calls_take_flushes(struct host_calls *calls, uint64_t window_serial);
/* `failure` is NULL when the windows up to this one were delivered. */
void host_calls_answer_flushes(struct host_calls *calls, uint64_t window_serial,
			       const char *failure);

/* Closes a descriptor that came from a host, without lingering. */
void host_calls_discard(int fd);

#endif
