#include "exporter/source/modules/sidecar_socket.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>
#include <urcu/list.h>

/* Descriptors on their way count against their sender's limit, so few offers may be under way. */
#define BACKLOG EXPORTER_MAX_CALLS
#define MAX_ASKED EXPORTER_MAX_CALLS
#define MAX_CALLS 1024
#define MAX_FLUSHES 1024
#define MAX_MESSAGES SEGMENT_MAX_MODULES /* in one call */
#define MAX_MESSAGES_AT_ONCE 1024
#define PATIENCE_NS (5 * NS_PER_SECOND)

struct call {
	struct cds_list_head link;
	int fd;
	uid_t uid;
	bool was_asked;
	uint8_t id[SEGMENT_ID_BYTES];
	unsigned messages;
	uint64_t deadline_ns;
	uint64_t window_serial; /* of a flush; 0 until it is taken */
};

struct host_calls {
	const char *folder;
	int epoll_fd;
	int listen_fd;
	int spare_fd;                 /* given up to turn a caller away when there is none left */
	struct cds_list_head open;    /* oldest first */
	struct cds_list_head flushes; /* waiting for their answer */
	size_t open_count;
	size_t asked_count;
	size_t flush_count;
	bool has_new_flushes;
	int messages_left; /* in this host_calls_take */
};

struct host_calls *host_calls_new(const char *folder)
{
	struct host_calls *calls = memory_zeroed(1, sizeof *calls);

	calls->folder = folder;
	CDS_INIT_LIST_HEAD(&calls->open);
	CDS_INIT_LIST_HEAD(&calls->flushes);
	calls->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	calls->spare_fd = epoll_create1(EPOLL_CLOEXEC);
	calls->listen_fd = -1;
	host_calls_listen(calls);
	return calls;
}

void host_calls_listen(struct host_calls *calls)
{
	struct epoll_event event = {.events = EPOLLIN};

	if (!calls)
		return;
	if (calls->listen_fd >= 0) {
		epoll_ctl(calls->epoll_fd, EPOLL_CTL_DEL, calls->listen_fd, NULL);
		close(calls->listen_fd);
	}
	calls->listen_fd = host_socket_listen(calls->folder, EXPORTER_SOCKET_NAME, BACKLOG, true);
	if (calls->listen_fd < 0 ||
	    epoll_ctl(calls->epoll_fd, EPOLL_CTL_ADD, calls->listen_fd, &event) < 0)
		log_message(LOG_WARNING,
			    "can't listen on %s/" EXPORTER_SOCKET_NAME
			    ": %s; hosts can't flush, and brief ones may go without names",
			    calls->folder,
			    strerror(calls->listen_fd < 0 ? -calls->listen_fd : errno));
}

static void free_call(struct call *call)
{
	cds_list_del(&call->link);
	close(call->fd);
	free(call);
}

void host_calls_free(struct host_calls *calls)
{
	struct call *call, *next;

	if (!calls)
		return;
	cds_list_splice(&calls->flushes, &calls->open);
	cds_list_for_each_entry_safe (call, next, &calls->open, link)
		free_call(call);
	if (calls->listen_fd >= 0)
		close(calls->listen_fd);
	if (calls->spare_fd >= 0)
		close(calls->spare_fd);
	if (calls->epoll_fd >= 0)
		close(calls->epoll_fd);
	free(calls);
}

int host_calls_fd(const struct host_calls *calls)
{
	return calls ? calls->epoll_fd : -1;
}

void host_calls_discard(int fd)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){0}, sizeof(struct linger));
	close(fd);
}

static struct call *open_call(struct host_calls *calls, int fd)
{
	struct call *call = memory_zeroed(1, sizeof *call);
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = call};
	struct ucred peer = {.uid = (uid_t)-1};

	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
	call->fd = fd;
	call->uid = peer.uid;
	call->deadline_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
	epoll_ctl(calls->epoll_fd, EPOLL_CTL_ADD, fd, &event);
	cds_list_add_tail(&call->link, &calls->open);
	calls->open_count++;
	return call;
}

/* Closing alone would not do, while a child that we are starting has a copy. */
static void stop_watching(struct host_calls *calls, struct call *call)
{
	epoll_ctl(calls->epoll_fd, EPOLL_CTL_DEL, call->fd, NULL);
	calls->open_count--;
	calls->asked_count -= call->was_asked;
}

static void end_call(struct host_calls *calls, struct call *call, const struct offer_sink *sink)
{
	stop_watching(calls, call);
	sink->end(sink->context, call->id, call->was_asked);
	free_call(call);
}

int host_calls_ask(struct host_calls *calls, const uint8_t id[SEGMENT_ID_BYTES], uint32_t first)
{
	struct host_message request = host_message_make(HOST_WANT_FILES, (int32_t)first, id);
	char name[HOST_SOCKET_NAME_BYTES];

	host_socket_name(name, id);
	int fd =
		calls->asked_count < MAX_ASKED ? host_socket_connect(calls->folder, name) : -EAGAIN;
	if (fd < 0)
		return fd;
	int result = host_socket_send(fd, &request, NULL);
	if (result < 0) {
		close(fd);
		return result;
	}

	struct call *call = open_call(calls, fd);
	call->was_asked = true;
	memcpy(call->id, id, SEGMENT_ID_BYTES);
	calls->asked_count++;
	return 0;
}

/* Hands on or closes every descriptor that came. Returns the size, or -errno. */
static ssize_t receive(struct call *call, struct host_message *message,
		       const struct offer_sink *sink)
{
	int files[HOST_MESSAGE_MAX_FILES];
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof files)];
	struct msghdr packet = {.msg_iov = &(struct iovec){message, sizeof *message},
				.msg_iovlen = 1,
				.msg_control = control,
				.msg_controllen = sizeof control};
	ssize_t size = recvmsg(call->fd, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	size_t count = 0;

	if (size < 0)
		return -errno;
	struct cmsghdr *rights = CMSG_FIRSTHDR(&packet);
	if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
		count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof *files;
		memcpy(files, CMSG_DATA(rights), count * sizeof *files);
	}
	if (size != sizeof *message || message->version != HOST_SOCKET_VERSION)
		message->kind = 0;
	if (message->kind && !call->was_asked)
		memcpy(call->id, message->id, SEGMENT_ID_BYTES);
	for (size_t i = 0; i < count; i++) {
		if (message->kind == HOST_FILES)
			sink->file(sink->context, call->id, call->uid, message->modules[i],
				   files[i]);
		else
			host_calls_discard(files[i]);
	}
	return size;
}

static void serve_call(struct host_calls *calls, struct call *call, const struct offer_sink *sink)
{
	struct host_message message;
	ssize_t size;

	do {
		if (calls->messages_left-- <= 0)
			return;
		size = receive(call, &message, sink);
		if (size == -EAGAIN)
			return;
	} while (size > 0 && message.kind == HOST_FILES && ++call->messages < MAX_MESSAGES);

	if (size <= 0 || message.kind != HOST_FLUSH || call->was_asked ||
	    calls->flush_count == MAX_FLUSHES) {
		end_call(calls, call, sink);
		return;
	}
	stop_watching(calls, call);
	shutdown(call->fd, SHUT_RD);
	cds_list_move(&call->link, &calls->flushes);
	calls->flush_count++;
	calls->has_new_flushes = true;
}

static void accept_calls(struct host_calls *calls, const struct offer_sink *sink)
{
	for (int i = 0; i <= BACKLOG; i++) {
		int fd = accept4(calls->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd >= 0) {
			serve_call(calls, open_call(calls, fd), sink);
			continue;
		}
		if (errno == EMFILE && calls->spare_fd >= 0) { /* or we would be woken for ever */
			close(calls->spare_fd);
			fd = accept4(calls->listen_fd, NULL, NULL, SOCK_CLOEXEC);
			if (fd >= 0)
				close(fd);
			calls->spare_fd = epoll_create1(EPOLL_CLOEXEC);
		}
		return;
	}
}

void host_calls_take(struct host_calls *calls, const struct offer_sink *sink)
{
	struct epoll_event events[2 * (BACKLOG + MAX_ASKED)];
	int count = epoll_wait(calls->epoll_fd, events, sizeof events / sizeof *events, 0);
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct call *call, *next;

	calls->messages_left = MAX_MESSAGES_AT_ONCE;
	for (int i = 0; i < count; i++) {
		if (events[i].data.ptr)
			serve_call(calls, events[i].data.ptr, sink);
		else
			accept_calls(calls, sink);
	}
	cds_list_for_each_entry_safe (call, next, &calls->open, link) {
		if (call->deadline_ns > now_ns && calls->open_count <= MAX_CALLS)
			break;
		end_call(calls, call, sink);
	}
}

bool host_calls_take_flushes(struct host_calls *calls, uint64_t window_serial)
{
	struct call *call;

	if (!calls || !calls->has_new_flushes)
		return false;
	cds_list_for_each_entry (call, &calls->flushes, link)
		if (!call->window_serial)
			call->window_serial = window_serial;
	calls->has_new_flushes = false;
	return true;
}

void host_calls_answer_flushes(struct host_calls *calls, uint64_t window_serial,
			       const char *failure)
{
	/* The cause may name the server or the exporter's files, which are not the hosts' business.
	 */
	static const char words[] = "the sidecar could not deliver everything; its log says why";
	struct call *call, *next;

	if (!calls)
		return;
	cds_list_for_each_entry_safe (call, next, &calls->flushes, link) {
		struct host_message answer =
			host_message_make(HOST_ANSWER, failure ? -EIO : 0, call->id);
		struct iovec parts[] = {{&answer, sizeof answer},
					{(void *)words, failure ? strlen(words) : 0}};

		if (!call->window_serial || call->window_serial > window_serial)
			continue;
		sendmsg(call->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
			MSG_DONTWAIT | MSG_NOSIGNAL);
		free_call(call);
		calls->flush_count--;
	}
}
