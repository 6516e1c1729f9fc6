/*
 * Serves the control socket. nng starts a thread for each core and up to twenty more, and most
 * exporters never get a request. So nng is started only when a client connects to the wake-up
 * socket, which is a plain Unix socket.
 */
#ifndef EXPORTER_SERVICE_CONTROL_SERVER_H
#define EXPORTER_SERVICE_CONTROL_SERVER_H

#include "exporter/service/control/commands.h"

struct control_server;

/* `context` is borrowed. Logs a warning and returns NULL if the socket can't be made. */
struct control_server *control_server_new(const struct control_context *context);
/* Call this only once `context->stop_fd` is readable. */
void control_server_free(struct control_server *server);

/* Call it before any other use of nng. Meanwhile, new threads get a small stack by default. */
void control_prepare_nng(void);
/* Makes the sockets again, after the folder was removed and restored. Never blocks. Accepts NULL.
 */
void control_server_reopen(struct control_server *server);

#endif
