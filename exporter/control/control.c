#include "exporter/control/control.h"
#include "exporter/base/log.h"
#include "exporter/control/server.h"
#include "shm/session.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

int control_run_service(const struct service_config *config)
{
	struct control_context context = {
		.settings = config->settings,
		.folder = config->folder,
		.folder_fd = config->folder_fd,
		.stop_fd = eventfd(0, EFD_CLOEXEC),
	};

	if (context.stop_fd < 0) {
		log_message(LOG_ERROR, "cannot make an eventfd: %s", strerror(errno));
		return SESSION_EXIT_FATAL;
	}

	struct control_server *server = control_server_new(&context);
	int status = service_run(config);

	eventfd_write(context.stop_fd, 1);
	control_server_free(server);
	close(context.stop_fd);
	return status;
}
