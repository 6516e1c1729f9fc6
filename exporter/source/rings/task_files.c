#include "exporter/source/rings/task_files.h"
#include "exporter/source/rings/ring_source.h"
#include "shm/base/clock.h"
#include "shm/session/host_socket.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Loans take at most this part of our time, also for a host whose threads come and go. */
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

static int lend(const struct host *host)
{
	char name[HOST_SOCKET_NAME_BYTES];
	char path[32];

	if (!host->process.pid || geteuid() != 0 || !host->commons->folder)
		return -EPERM;
	host_socket_name(name, host->identity->id);
	int socket_fd = host_socket_connect(host->commons->folder, name);
	if (socket_fd < 0)
		return socket_fd;

	snprintf(path, sizeof path, "/proc/%d/task", (int)host->process.pid);
	DIR *tasks = opendir(path);
	int result = tasks ? send_files(socket_fd, tasks, host->identity->id) : -errno;
	if (tasks)
		closedir(tasks);
	close(socket_fd);
	return result;
}

void host_task_files_keep_up(struct host *host)
{
	struct host_task_files *state = &host->task_files;
	uint64_t looks = host->status.counters[COUNTER_WALL_UNREADABLE];

	if (looks == state->unreadable_looks || host->polled_ns < state->next_loan_ns)
		return;

	uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int result = host->ended ? -ESRCH : lend(host);
	state->next_loan_ns =
		host->polled_ns + (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) * PAUSE_PER_COST;
	if (result == -EAGAIN)
		return;
	/* A host that is ending has missed little, if an earlier loan has reached it. */
	state->falls_short = result == -EMFILE || (result < 0 && !state->was_lent);
	state->was_lent |= result == 0;
	state->unreadable_looks = looks;
}
