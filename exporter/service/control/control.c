#include "exporter/service/control/control.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/service/control/endpoints.h"
#include "exporter/service/control/server.h"
#include "exporter/service/mailbox.h"
#include "exporter/ship/delivery.h"
#include "shm/base/clock.h"
#include "shm/session/session.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>

static void reopen_server(void *server)
{
	control_server_reopen(server);
}

int control_run_service(const struct service_config *config)
{
	struct control_context context = {
		.settings = config->settings,
		.folder = config->folder->path,
		.folder_fd = config->folder->fd,
		.started_ns = clock_ns(CLOCK_REALTIME),
		.stop_fd = eventfd(0, EFD_CLOEXEC),
		.counters = &(struct control_counters){0},
		.delivery = &(struct delivery){.lock = PTHREAD_MUTEX_INITIALIZER},
	};
	struct service_config service = *config;
	struct control_server *server = NULL;
	struct endpoints *endpoints = NULL;
	int status = SESSION_EXIT_FATAL;
	int result = context.stop_fd < 0 ? -errno : mailbox_new(context.stop_fd, &context.mailbox);

	context.status = status_feed_new(config->settings, context.mailbox, context.stop_fd);

	if (result < 0)
		log_message(LOG_ERROR, "can't make an eventfd: %s", strerror(-result));
	else if (config->settings->listen)
		result = endpoints_new(&context, &endpoints);
	if (result == 0) {
		server = control_server_new(&context);
		service.mailbox = context.mailbox;
		service.status = context.status;
		service.delivery = context.delivery;
		service.on_folder_restored = reopen_server;
		service.context = server;
		status = service_run(&service);
	}

	if (context.stop_fd >= 0)
		eventfd_write(context.stop_fd, 1);
	control_server_free(server);
	endpoints_free(endpoints);
	status_feed_free(context.status);
	mailbox_free(context.mailbox);

	file_close(&context.stop_fd);
	return status;
}
