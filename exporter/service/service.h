/*
 * The exporter at work on one folder, until a signal or the end of its session.
 *
 *   this thread          output thread            shipper's thread
 *   rings -> windows --> names, files, requests --> HTTP
 */
#ifndef EXPORTER_SERVICE_SERVICE_H
#define EXPORTER_SERVICE_SERVICE_H

#include "exporter/service/served_folder.h"
#include "shm/settings/settings.h"

#include <sys/types.h>

struct live;

struct service_config {
	const struct settings *settings;
	struct served_folder *folder;
	pid_t owner;   /* of the session; 0 when the folder is no session's */
	pid_t command; /* that the owner runs; 0 unless it is `ringprof run` */
	const struct settings *command_settings; /* for a command: its own, and those of `run` */
	struct delivery *delivery;               /* where the shipper publishes its counters */
	struct live *live;
	bool summary;
	int stop_fd; /* a signalfd: when it is readable, finish */
	void (*on_folder_restored)(void *context);
	void *context;
};

/* Returns the exit status. It has logged why, unless that is 0. */
int service_run(const struct service_config *config);

#endif
