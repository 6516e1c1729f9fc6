#include "exporter/symbolize/worker_process.h"
#include "exporter/base/memory.h"
#include "exporter/symbolize/child.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum {
	START_ATTEMPTS = 2,
	START_LIMIT_MS = 10000,
	/* A whole request may take this many times the limit for one answer. Otherwise a process
	 * that answers each address just in time could go on for hours. */
	REQUEST_LIMIT_FACTOR = 3,
};

struct worker_process {
	const struct setting_list *debug_path;
	struct child child;
	_Atomic pid_t pid;           /* a copy of the child's, for other threads */
	bool is_new;                 /* it has not been asked anything yet */
	struct lookup_limits limits; /* of the current request */
	int64_t request_left_ms;     /* of the time limit for the whole request */
	char message[ANSWER_MAX_BYTES];
	struct symbol_line lines[ANSWER_MAX_LINES]; /* their strings are in `message` */
};

struct worker_process *worker_process_new(const struct setting_list *debug_path)
{
	struct worker_process *process = memory_zeroed(1, sizeof *process);

	process->debug_path = debug_path;
	return process;
}

void worker_process_free(struct worker_process *process)
{
	if (process)
		child_stop(&process->child);
	free(process);
}

void worker_process_stop(struct worker_process *process)
{
	process->pid = 0;
	child_stop(&process->child);
}

pid_t worker_process_pid(const struct worker_process *process)
{
	return process->pid;
}

bool worker_process_has_exited(const struct worker_process *process)
{
	return child_is_readable(&process->child);
}

static int send_request(int socket_fd, const struct lookup_request *request, int module_fd)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof module_fd)] = {0};
	struct iovec body = {
		.iov_base = (void *)request,
		.iov_len = offsetof(struct lookup_request, addresses) +
			   request->address_count * sizeof *request->addresses,
	};
	struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};

	if (module_fd >= 0) {
		message.msg_control = control;
		message.msg_controllen = sizeof control;
		struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
		rights->cmsg_level = SOL_SOCKET;
		rights->cmsg_type = SCM_RIGHTS;
		rights->cmsg_len = CMSG_LEN(sizeof module_fd);
		memcpy(CMSG_DATA(rights), &module_fd, sizeof module_fd);
	}
	return sendmsg(socket_fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? -errno : 0;
}

int worker_process_start(struct worker_process *process)
{
	if (process->child.pid)
		return 0;
	process->is_new = true;
	int result = child_start(&process->child, CHILD_ROLE_WORKER, process->debug_path->items,
				 process->debug_path->count);
	process->pid = process->child.pid;
	return result;
}

/* Sends the request until a process acknowledges it. A process that dies before that is started
 * again, and the module is not blamed: it may just have exited because it was idle. */
static int submit(struct worker_process *process, const struct lookup_request *request,
		  int module_fd)
{
	for (int attempt = 0; attempt < START_ATTEMPTS; attempt++) {
		ssize_t result = worker_process_start(process);
		int64_t timeout_ms = process->is_new ? START_LIMIT_MS : process->limits.answer_ms;
		char acknowledgement;

		process->is_new = false;
		if (result < 0)
			return (int)result;
		result = send_request(process->child.socket_fd, request, module_fd);
		if (result == 0)
			result = child_receive(&process->child, &acknowledgement,
					       sizeof acknowledgement, &timeout_ms,
					       process->limits.deadline_ns);
		if (result > 0)
			return 0;
		worker_process_stop(process);
		if (result == -ECANCELED)
			return -ECANCELED;
	}
	return -ECHILD;
}

static ssize_t receive(struct worker_process *process)
{
	int64_t allowed_ms = process->request_left_ms < process->limits.answer_ms
				     ? process->request_left_ms
				     : process->limits.answer_ms;
	int64_t left_ms = allowed_ms;
	ssize_t size = child_receive(&process->child, process->message, sizeof process->message,
				     &left_ms, process->limits.deadline_ns);

	process->request_left_ms -= allowed_ms - left_ms;
	return size;
}

static int stop_with_error(struct worker_process *process, ssize_t result)
{
	worker_process_stop(process);
	return result < 0 ? (int)result : -EPIPE;
}

int worker_process_request(struct worker_process *process, const struct lookup_request *request,
			   int module_fd, struct lookup_limits limits, struct lookup_status *status)
{
	process->limits = limits;

	int result = submit(process, request, module_fd);
	if (result < 0)
		return result;

	process->request_left_ms = (int64_t)process->limits.answer_ms * REQUEST_LIMIT_FACTOR;
	ssize_t size = receive(process);
	if (size != sizeof *status)
		return stop_with_error(process, size);
	memcpy(status, process->message, sizeof *status);
	return status->missing.size <= MODULE_BUILD_ID_BYTES ? 0 : stop_with_error(process, 0);
}

struct cursor {
	const char *at;
	const char *end;
};

static bool take_bytes(struct cursor *cursor, void *out, size_t size)
{
	if ((size_t)(cursor->end - cursor->at) < size)
		return false;
	memcpy(out, cursor->at, size);
	cursor->at += size;
	return true;
}

static bool take_string(struct cursor *cursor, const char **out)
{
	const char *terminator = memchr(cursor->at, '\0', cursor->end - cursor->at);

	if (!terminator)
		return false;
	*out = cursor->at;
	cursor->at = terminator + 1;
	return true;
}

int worker_process_next_answer(struct worker_process *process, struct lookup_answer *answer)
{
	ssize_t size = receive(process);
	if (size < 0)
		return stop_with_error(process, size);

	struct cursor cursor = {process->message, process->message + size};
	uint32_t count;
	if (!take_bytes(&cursor, &answer->address, sizeof answer->address) ||
	    !take_bytes(&cursor, &count, sizeof count) || count > ANSWER_MAX_LINES)
		return stop_with_error(process, 0);
	for (uint32_t i = 0; i < count; i++) {
		struct symbol_line *line = &process->lines[i];
		struct answer_line numbers;

		if (!take_bytes(&cursor, &numbers, sizeof numbers) ||
		    !take_string(&cursor, &line->function) ||
		    !take_string(&cursor, &line->system_name) || !take_string(&cursor, &line->file))
			return stop_with_error(process, 0);
		line->line = numbers.line;
		line->start_line = numbers.start_line;
	}
	answer->lines = process->lines;
	answer->line_count = count;
	return 0;
}
