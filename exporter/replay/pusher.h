/* Sends a replay's requests to the server, no faster than it takes them. */
#ifndef EXPORTER_REPLAY_PUSHER_H
#define EXPORTER_REPLAY_PUSHER_H

#include "exporter/model/request.h"
#include "shm/settings/settings.h"

struct pusher;

/* `settings` is borrowed. */
int pusher_new(const struct settings *settings, struct pusher **out, struct error *error);
void pusher_free(struct pusher *pusher);

/* A push_callback, whose context is the pusher. Waits until the request is delivered. After a
 * failure it drops the rest. */
void pusher_send(void *context, struct request *request);
/* Returns the first failure, or 0. Accepts NULL. */
int pusher_check(const struct pusher *pusher, struct error *error);

#endif
