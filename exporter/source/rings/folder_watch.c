#include "exporter/source/rings/folder_watch.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#define POLLING_NS (100 * NS_PER_MS)
/* We look this often anyway, since some file systems accept a watch and then report nothing. */
#define BACKSTOP_NS (2 * NS_PER_SECOND)
/* After the folder starts to be removed, we wait this long for that to finish. */
#define REMOVAL_NS (100 * NS_PER_MS)

void folder_watch_init(struct folder_watch *watch, const char *path, const char *sentinel)
{
	*watch = (struct folder_watch){.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
				       .sentinel = sentinel};
	if (watch->fd >= 0 && inotify_add_watch(watch->fd, path,
						IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE |
							IN_DELETE | IN_MOVE_SELF) >= 0)
		return;
	log_message(LOG_INFO, "polling %s, since inotify is unavailable: %s", path,
		    strerror(errno));
	folder_watch_fini(watch);
}

void folder_watch_fini(struct folder_watch *watch)
{
	file_close(&watch->fd);
}

void folder_watch_read(struct folder_watch *watch, folder_watch_callback *callback, void *context)
{
	_Alignas(struct inotify_event) char events[16384];
	ssize_t size = watch->fd < 0 ? 0 : read(watch->fd, events, sizeof events);
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	for (ssize_t offset = 0; offset < size;) {
		const struct inotify_event *event = (const struct inotify_event *)(events + offset);

		watch->was_moved |= (event->mask & IN_MOVE_SELF) != 0;
		if (!(event->mask & IN_DELETE))
			callback(context, event->len ? event->name : NULL);
		else if (strcmp(event->name, watch->sentinel) == 0)
			watch->due_ns = now_ns + REMOVAL_NS;
		offset += (ssize_t)(sizeof *event + event->len);
	}
	if (now_ns >= watch->due_ns) {
		watch->due_ns = now_ns + (watch->fd < 0 ? POLLING_NS : BACKSTOP_NS);
		callback(context, NULL);
	}
}
