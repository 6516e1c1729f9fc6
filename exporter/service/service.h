/*
 * The exporter's main loop. It serves one folder, until a signal or the end of its session.
 *
 *   drain thread (this one)         output thread                shipper's thread
 *   rings -> events -> windows ---> names, files, requests ----> HTTP
 */
#ifndef EXPORTER_SERVICE_SERVICE_H
#define EXPORTER_SERVICE_SERVICE_H

#include "exporter/service/mailbox.h"
#include "exporter/service/served_folder.h"
#include "exporter/service/status_view.h"
#include "exporter/ship/delivery.h"
#include "shm/settings/settings.h"

#include <stdbool.h>
#include <sys/types.h>

struct service_config {
	const struct settings *settings;
	struct served_folder *folder;
	pid_t owner;   /* of the session; 0 for a sidecar */
	pid_t command; /* that the owner runs; 0 unless it is `ringprof run` */
	const struct settings *command_settings; /* for a command: its own, and those of `run` */
	bool summary;
	int stop_fd; /* a signalfd: when it is readable, finish */

	/* Shared with the control threads. */
	struct mailbox *mailbox;
	struct status_feed *status;
	struct delivery *delivery;
	void (*on_folder_restored)(void *context);
	void *context;
};

/* Returns the exit status. It has logged why, unless that is 0. */
int service_run(const struct service_config *config);

#endif
