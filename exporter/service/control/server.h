/*
 * The control socket. nng starts a thread for each core and up to twenty more, and most exporters
 * are never asked anything. So nng is started only when a client rings the bell, a plain socket.
 */
#ifndef EXPORTER_SERVICE_CONTROL_SERVER_H
#define EXPORTER_SERVICE_CONTROL_SERVER_H

#include "exporter/service/control/commands.h"

struct control_server;

/* `context` is borrowed. NULL, after a warning, when there can be no socket. */
struct control_server *control_server_new(const struct control_context *context);
/* Only once `context->stop_fd` is readable. */
void control_server_free(struct control_server *server);

/* To be called before any other use of nng. */
void control_prepare_nng(void);
/* After the folder was made again. Never waits, and accepts NULL. */
void control_server_reopen(struct control_server *server);

#endif
