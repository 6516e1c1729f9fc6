/* Sends a replay's profiles to the server, no faster than it takes them. */
#ifndef EXPORTER_REPLAY_PUSHER_H
#define EXPORTER_REPLAY_PUSHER_H

#include "exporter/model/profile.h"
#include "shm/settings/settings.h"

struct pusher;

/* `settings` is borrowed. */
int pusher_new(const struct settings *settings, struct pusher **out, struct error *error);
void pusher_free(struct pusher *pusher);

/* Waits until it is delivered. With the same `nonce` each time, a server stores a replay once
 * however often it is sent. */
int pusher_send(struct pusher *pusher, const struct profile *profile, uint64_t nonce,
		struct error *error);

#endif
