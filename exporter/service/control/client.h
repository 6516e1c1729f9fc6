/* The client of an exporter's control socket. It starts nng's threads, so never fork afterwards. */
#ifndef EXPORTER_SERVICE_CONTROL_CLIENT_H
#define EXPORTER_SERVICE_CONTROL_CLIENT_H

#include "shm/base/error.h"

#include <jansson.h>

struct control_client;

/* On failure each of these fills in `error`. */
int control_client_new(const char *folder, struct control_client **out, struct error *error);
void control_client_free(struct control_client *client);

/* Takes `request`. The reply is due within `timeout_ms`. */
int control_client_send(struct control_client *client, json_t *request, int timeout_ms,
			struct error *error);
/* Waits at most `wait_ms`; -EAGAIN when the reply may yet come. `reply` is for json_decref. */
int control_client_receive(struct control_client *client, int wait_ms, json_t **reply,
			   struct error *error);
/* Sends the request, and waits for the reply. */
int control_client_call(struct control_client *client, json_t *request, int timeout_ms,
			json_t **reply, struct error *error);

#endif
