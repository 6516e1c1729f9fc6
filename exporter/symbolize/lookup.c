#include "exporter/symbolize/lookup.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

enum {
	START_ATTEMPTS = 2,
	START_LIMIT_MS = 10000,
	/* In units of the limit for one answer: a crawl is a hang too. */
	REQUEST_LIMIT_FACTOR = 3,
};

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

int lookup_start_worker(struct lookup *lookup)
{
	if (lookup->worker.pid)
		return 0;
	lookup->worker_is_new = true;
	return child_start(&lookup->worker, CHILD_ROLE_WORKER, lookup->debug_path.items,
			   lookup->debug_path.count);
}

/* Until the worker has acknowledged a request, its end is not the module's fault: it may just
 * have left because it was idle. */
static int hand_over(struct lookup *lookup, const struct lookup_request *request, int module_fd)
{
	for (int attempt = 0; attempt < START_ATTEMPTS; attempt++) {
		ssize_t result = lookup_start_worker(lookup);
		int64_t patience_ms = lookup->worker_is_new ? START_LIMIT_MS : lookup->answer_ms;
		char receipt;

		lookup->worker_is_new = false;
		if (result < 0)
			return (int)result;
		result = send_request(lookup->worker.socket_fd, request, module_fd);
		if (result == 0)
			result = child_receive(&lookup->worker, &receipt, sizeof receipt,
					       &patience_ms, lookup->deadline_ns);
		if (result > 0)
			return 0;
		child_stop(&lookup->worker);
		if (result == -ECANCELED)
			return -ECANCELED;
	}
	return -ECHILD;
}

static ssize_t receive(struct lookup *lookup)
{
	int64_t allowed_ms = lookup->request_patience_ms < lookup->answer_ms
				     ? lookup->request_patience_ms
				     : lookup->answer_ms;
	int64_t left_ms = allowed_ms;
	ssize_t size = child_receive(&lookup->worker, lookup->message, sizeof lookup->message,
				     &left_ms, lookup->deadline_ns);

	lookup->request_patience_ms -= allowed_ms - left_ms;
	return size;
}

static int give_up(struct lookup *lookup, ssize_t result)
{
	child_stop(&lookup->worker);
	return result < 0 ? (int)result : -EPIPE;
}

int lookup_begin(struct lookup *lookup, const struct lookup_request *request, int module_fd,
		 struct lookup_status *status)
{
	int result = hand_over(lookup, request, module_fd);
	if (result < 0)
		return result;

	lookup->request_patience_ms = (int64_t)lookup->answer_ms * REQUEST_LIMIT_FACTOR;
	ssize_t size = receive(lookup);
	if (size != sizeof *status)
		return give_up(lookup, size);
	memcpy(status, lookup->message, sizeof *status);
	return status->missing.size <= MODULE_BUILD_ID_BYTES ? 0 : give_up(lookup, 0);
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

int lookup_next(struct lookup *lookup, uint64_t *address, size_t *line_count)
{
	ssize_t size = receive(lookup);
	if (size < 0)
		return give_up(lookup, size);

	struct cursor cursor = {lookup->message, lookup->message + size};
	uint32_t count;
	if (!take_bytes(&cursor, address, sizeof *address) ||
	    !take_bytes(&cursor, &count, sizeof count) || count > ANSWER_MAX_LINES)
		return give_up(lookup, 0);
	for (uint32_t i = 0; i < count; i++) {
		struct symbol_line *line = &lookup->lines[i];
		struct answer_line numbers;

		if (!take_bytes(&cursor, &numbers, sizeof numbers) ||
		    !take_string(&cursor, &line->function) ||
		    !take_string(&cursor, &line->system_name) || !take_string(&cursor, &line->file))
			return give_up(lookup, 0);
		line->line = numbers.line;
		line->start_line = numbers.start_line;
	}
	*line_count = count;
	return 0;
}
