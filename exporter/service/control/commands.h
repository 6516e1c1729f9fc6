/*
 * Runs the commands that arrive on the control socket. A request is a JSON object with a "command";
 * the reply is an object, which has an "error" if the command failed.
 */
#ifndef EXPORTER_SERVICE_CONTROL_COMMANDS_H
#define EXPORTER_SERVICE_CONTROL_COMMANDS_H

#include "exporter/service/status_view.h"
#include "exporter/ship/delivery.h"
#include "shm/settings/settings.h"

#include <jansson.h>

/* At most this many commands that block may run at once. The next is refused. */
#define CONTROL_MAX_SLOW_COMMANDS 4

/* State that the control threads share and change. */
struct control_counters {
	_Atomic int slow_commands;  /* running at present */
	_Atomic unsigned snapshots; /* taken so far */
};

/* It does not change while commands run. */
struct control_context {
	const struct settings *settings;
	const char *folder; /* absolute */
	int folder_fd;
	int stop_fd;         /* readable once the exporter is ending; every wait must then stop */
	uint64_t started_ns; /* CLOCK_REALTIME */
	struct mailbox *mailbox;
	struct status_feed *status;
	struct delivery *delivery;
	struct control_counters *counters;
	char listen[64]; /* the HTTP server's address and port, or "" */
};

/* Runs on one of several control threads, and may block. Fills in the object `reply`, or returns
 * error_set(error, ...). */
typedef int control_handler(const struct control_context *context, const json_t *request,
			    json_t *reply, struct error *error);

/* Returns the reply, for free(). */
char *control_dispatch(const struct control_context *context, const char *request, size_t size);

#endif
