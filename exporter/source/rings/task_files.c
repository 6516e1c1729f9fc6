#include "exporter/source/rings/task_files.h"
#include "exporter/base/file.h"
#include "shm/base/clock.h"
#include "shm/session/host_socket.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Passing files takes at most one part in this many of our time, even for a host whose threads come
 * and go. */
#define PAUSE_PER_COST 200

struct batch {
	struct host_message message;
	int files[HOST_MESSAGE_MAX_TASKS];
};

static int send_batch(int socket_fd, struct batch *batch)
{
	int result = host_socket_send(socket_fd, &batch->message, batch->files);

	while (batch->message.value > 0)
		close(batch->files[--batch->message.value]);
	return result;
}

static int send_files(int socket_fd, DIR *tasks, const uint8_t *id)
{
	struct batch batch = {.message = host_message_make(HOST_TASK_FILES, 0, id)};
	unsigned count = 0;
	int result = 0;

	for (const struct dirent *entry; result == 0 && (entry = readdir(tasks));) {
		uint32_t tid = (uint32_t)strtoul(entry->d_name, NULL, 10);
		char path[32];

		snprintf(path, sizeof path, "%u/syscall", tid);
		int fd = tid ? openat(dirfd(tasks), path, O_RDONLY | O_CLOEXEC) : -1;
		if (fd < 0)
			continue;
		batch.message.tids[batch.message.value] = tid;
		batch.files[batch.message.value++] = fd;
		if (++count == HOST_MAX_TASK_FILES)
			result = -EMFILE;
		else if (batch.message.value == HOST_MESSAGE_MAX_TASKS)
			result = send_batch(socket_fd, &batch);
	}

	int last = send_batch(socket_fd, &batch);
	return result < 0 ? result : count == 0 ? -ENOENT : last;
}

static int pass_all(const struct ring *ring)
{
	char name[HOST_SOCKET_NAME_BYTES];
	char path[32];

	if (!ring->process.pid || geteuid() != 0 || !ring->context->folder)
		return -EPERM;
	host_socket_name(name, ring->identity->id);

	AUTO_CLOSE int socket_fd = host_socket_connect(ring->context->folder, name);
	if (socket_fd < 0)
		return socket_fd;

	snprintf(path, sizeof path, "/proc/%d/task", (int)ring->process.pid);

	AUTO_CLOSEDIR DIR *tasks = opendir(path);
	return tasks ? send_files(socket_fd, tasks, ring->identity->id) : -errno;
}

void task_files_pass(struct task_files *files, const struct ring *ring)
{
	uint64_t unreadable_count = ring->status.counters[COUNTER_WALL_UNREADABLE];

	if (unreadable_count == files->unreadable_count || ring->polled_ns < files->next_pass_ns)
		return;

	uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int result = ring->ended ? -ESRCH : pass_all(ring);
	files->next_pass_ns =
		ring->polled_ns + (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) * PAUSE_PER_COST;
	if (result == -EAGAIN)
		return;
	/* If it has had files before, a failure now only means that the host is ending. */
	files->falls_short = result == -EMFILE || (result < 0 && !files->were_passed);
	files->were_passed |= result == 0;
	files->unreadable_count = unreadable_count;
}
