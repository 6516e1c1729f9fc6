/* The "snapshot" command: saves what the rings hold as a capture in the control folder. */
#include "exporter/service/control/address.h"
#include "exporter/service/control/handlers.h"
#include "shm/settings/output_format.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* File names are reused round-robin, so clients that die leave at most this many files behind. */
#define NAMES (2 * CONTROL_MAX_SLOW_COMMANDS)

int control_snapshot(const struct control_context *context, const json_t *request, json_t *reply,
		     struct error *error)
{
	int folder_fd = openat(context->folder_fd, CONTROL_FOLDER_NAME,
			       O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	char name[32];

	(void)request;
	if (folder_fd < 0)
		return error_set(error, -errno, "can't take a snapshot: %s", strerror(errno));
	snprintf(name, sizeof name, "snapshot-%u" CAPTURE_SUFFIX,
		 context->counters->snapshots++ % NAMES);
	unlinkat(folder_fd, name, 0);

	int fd = openat(folder_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	int result = fd < 0 ? -errno : mailbox_snapshot(context->mailbox, fd);
	if (fd >= 0)
		close(fd);
	if (result < 0)
		unlinkat(folder_fd, name, 0);
	close(folder_fd);
	if (result < 0)
		return error_set(error, result, "can't take a snapshot: %s", strerror(-result));
	json_object_set_new(reply, "file", json_string(name));
	return 0;
}
