#include "exporter/source/modules/sidecar_socket.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>
#include <urcu/list.h>

/* Descriptors on their way count against their sender's limit, so only a few transfers may be under
 * way. */
#define BACKLOG EXPORTER_MAX_CALLS
#define MAX_ASKED EXPORTER_MAX_CALLS
#define MAX_CONNECTIONS 1024
#define MAX_FLUSHES 1024
#define MAX_MESSAGES SEGMENT_MAX_MODULES /* on one connection */
#define MAX_MESSAGES_AT_ONCE 1024
#define TIMEOUT_NS (5 * NS_PER_SECOND)

struct host_connection {
	struct cds_list_head link;
	int fd;
	uid_t uid;
	bool was_asked;
	uint8_t id[SEGMENT_ID_BYTES];
	unsigned messages;
	uint64_t deadline_ns;
};

struct sidecar_socket {
	const char *folder;
	int epoll_fd;
	int listen_fd;
	int spare_fd;                 /* given up to turn a caller away when there is none left */
	struct cds_list_head open;    /* oldest first */
	struct cds_list_head flushes; /* not yet taken */
	size_t open_count;
	size_t asked_count;
	size_t flush_count; /* not yet answered */
	int messages_left;  /* in this sidecar_socket_serve */
};

struct sidecar_socket *sidecar_socket_new(const char *folder)
{
	struct sidecar_socket *sidecar = memory_zeroed(1, sizeof *sidecar);

	sidecar->folder = folder;
	CDS_INIT_LIST_HEAD(&sidecar->open);
	CDS_INIT_LIST_HEAD(&sidecar->flushes);
	sidecar->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	sidecar->spare_fd = epoll_create1(EPOLL_CLOEXEC);
	sidecar->listen_fd = -1;
	sidecar_socket_listen(sidecar);
	return sidecar;
}

void sidecar_socket_listen(struct sidecar_socket *sidecar)
{
	struct epoll_event event = {.events = EPOLLIN};

	if (!sidecar)
		return;
	if (sidecar->listen_fd >= 0) {
		epoll_ctl(sidecar->epoll_fd, EPOLL_CTL_DEL, sidecar->listen_fd, NULL);
		close(sidecar->listen_fd);
	}
	sidecar->listen_fd =
		host_socket_listen(sidecar->folder, EXPORTER_SOCKET_NAME, BACKLOG, true);
	if (sidecar->listen_fd < 0 ||
	    epoll_ctl(sidecar->epoll_fd, EPOLL_CTL_ADD, sidecar->listen_fd, &event) < 0)
		log_message(LOG_WARNING,
			    "can't listen on %s/" EXPORTER_SOCKET_NAME
			    ": %s; hosts can't flush, and brief ones may go without names",
			    sidecar->folder,
			    strerror(sidecar->listen_fd < 0 ? -sidecar->listen_fd : errno));
}

static void free_connection(struct host_connection *connection)
{
	cds_list_del(&connection->link);
	close(connection->fd);
	free(connection);
}

void sidecar_socket_free(struct sidecar_socket *sidecar)
{
	struct host_connection *connection, *next;

	if (!sidecar)
		return;
	cds_list_splice(&sidecar->flushes, &sidecar->open);
	cds_list_for_each_entry_safe (connection, next, &sidecar->open, link)
		free_connection(connection);
	file_close(&sidecar->listen_fd);
	file_close(&sidecar->spare_fd);
	file_close(&sidecar->epoll_fd);
	free(sidecar);
}

int sidecar_socket_fd(const struct sidecar_socket *sidecar)
{
	return sidecar ? sidecar->epoll_fd : -1;
}

uid_t passed_file_sender(int socket_fd)
{
	struct ucred peer = {.uid = (uid_t)-1};

	getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
	return peer.uid;
}

ssize_t passed_file_receive(int socket_fd, struct host_message *message, int *files, size_t *count)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(HOST_MESSAGE_MAX_FILES * sizeof *files)];
	/* Without the padding, which could have room for one more descriptor. */
	struct msghdr packet = {.msg_iov = &(struct iovec){message, sizeof *message},
				.msg_iovlen = 1,
				.msg_control = control,
				.msg_controllen = CMSG_LEN(*count * sizeof *files)};
	ssize_t size = recvmsg(socket_fd, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	const struct cmsghdr *rights = size < 0 ? NULL : CMSG_FIRSTHDR(&packet);

	*count = 0;
	if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
		*count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof *files;
		memcpy(files, CMSG_DATA(rights), *count * sizeof *files);
	}
	if (size != sizeof *message || message->version != HOST_SOCKET_VERSION)
		message->kind = 0;
	return size < 0 ? -errno : size;
}

bool passed_file_check(int fd, struct passed_file *file)
{
	int flags = fcntl(fd, F_GETFL);
	struct statx status;

	/* O_PATH is refused, as anyone can get that for a file they may not read. Files of size 0
	 * are refused, which keeps out those in /proc, where a read may wait for ever. */
	if (flags < 0 || flags & O_PATH || (flags & O_ACCMODE) == O_WRONLY ||
	    (flags & O_ACCMODE) == O_ACCMODE ||
	    statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status) < 0)
		return false;
	*file = (struct passed_file){(uint64_t)status.stx_dev_major << 32 | status.stx_dev_minor,
				     status.stx_ino, status.stx_size,
				     (uint64_t)status.stx_mtime.tv_sec * NS_PER_SECOND +
					     status.stx_mtime.tv_nsec};
	return S_ISREG(status.stx_mode) && status.stx_size > 0;
}

void passed_file_discard(int fd)
{
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){0}, sizeof(struct linger));
	close(fd);
}

static struct host_connection *open_connection(struct sidecar_socket *sidecar, int fd)
{
	struct host_connection *connection =
		MEMORY_NEW(host_connection, .fd = fd, .uid = passed_file_sender(fd),
			   .deadline_ns = clock_ns(CLOCK_MONOTONIC) + TIMEOUT_NS);
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = connection};

	epoll_ctl(sidecar->epoll_fd, EPOLL_CTL_ADD, fd, &event);
	cds_list_add_tail(&connection->link, &sidecar->open);
	sidecar->open_count++;
	return connection;
}

/* Closing alone would not do, while a child that we are starting has a copy. */
static void stop_watching(struct sidecar_socket *sidecar, struct host_connection *connection)
{
	epoll_ctl(sidecar->epoll_fd, EPOLL_CTL_DEL, connection->fd, NULL);
	sidecar->open_count--;
	sidecar->asked_count -= connection->was_asked;
}

static void end_connection(struct sidecar_socket *sidecar, struct host_connection *connection,
			   const struct file_receiver *receiver)
{
	stop_watching(sidecar, connection);
	if (connection->was_asked)
		receiver->answered(receiver->context, connection->id);
	free_connection(connection);
}

int sidecar_socket_ask(struct sidecar_socket *sidecar, const uint8_t id[SEGMENT_ID_BYTES],
		       uint32_t first)
{
	struct host_message request = host_message_make(HOST_WANT_FILES, (int32_t)first, id);
	char name[HOST_SOCKET_NAME_BYTES];

	host_socket_name(name, id);
	int fd = sidecar->asked_count < MAX_ASKED ? host_socket_connect(sidecar->folder, name)
						  : -EAGAIN;
	if (fd < 0)
		return fd;
	int result = host_socket_send(fd, &request, NULL);
	if (result < 0) {
		close(fd);
		return result;
	}

	struct host_connection *connection = open_connection(sidecar, fd);
	connection->was_asked = true;
	memcpy(connection->id, id, SEGMENT_ID_BYTES);
	sidecar->asked_count++;
	return 0;
}

/* Passes on or closes every descriptor that came. Returns the size, or -errno. */
static ssize_t receive(struct host_connection *connection, struct host_message *message,
		       const struct file_receiver *receiver)
{
	int files[HOST_MESSAGE_MAX_FILES];
	size_t count = HOST_MESSAGE_MAX_FILES;
	ssize_t size = passed_file_receive(connection->fd, message, files, &count);

	if (message->kind && !connection->was_asked)
		memcpy(connection->id, message->id, SEGMENT_ID_BYTES);
	for (size_t i = 0; i < count; i++) {
		if (message->kind == HOST_FILES)
			receiver->file(receiver->context, connection->id, connection->uid,
				       message->modules[i], files[i]);
		else
			passed_file_discard(files[i]);
	}
	return size;
}

static void serve_connection(struct sidecar_socket *sidecar, struct host_connection *connection,
			     const struct file_receiver *receiver)
{
	struct host_message message;
	ssize_t size;

	do {
		if (sidecar->messages_left-- <= 0)
			return;
		size = receive(connection, &message, receiver);
		if (size == -EAGAIN)
			return;
	} while (size > 0 && message.kind == HOST_FILES && ++connection->messages < MAX_MESSAGES);

	if (size <= 0 || message.kind != HOST_FLUSH || connection->was_asked ||
	    sidecar->flush_count == MAX_FLUSHES) {
		end_connection(sidecar, connection, receiver);
		return;
	}
	stop_watching(sidecar, connection);
	shutdown(connection->fd, SHUT_RD);
	cds_list_move(&connection->link, &sidecar->flushes);
	sidecar->flush_count++;
}

static void accept_connections(struct sidecar_socket *sidecar, const struct file_receiver *receiver)
{
	for (int i = 0; i <= BACKLOG; i++) {
		int fd = accept4(sidecar->listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd >= 0) {
			serve_connection(sidecar, open_connection(sidecar, fd), receiver);
			continue;
		}
		if (errno == EMFILE && sidecar->spare_fd >= 0) { /* or we would be woken for ever */
			close(sidecar->spare_fd);
			fd = accept4(sidecar->listen_fd, NULL, NULL, SOCK_CLOEXEC);
			file_close(&fd);
			sidecar->spare_fd = epoll_create1(EPOLL_CLOEXEC);
		}
		return;
	}
}

void sidecar_socket_serve(struct sidecar_socket *sidecar, const struct file_receiver *receiver)
{
	struct epoll_event events[2 * (BACKLOG + MAX_ASKED)];
	int count = epoll_wait(sidecar->epoll_fd, events, sizeof events / sizeof *events, 0);
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct host_connection *connection, *next;

	sidecar->messages_left = MAX_MESSAGES_AT_ONCE;
	for (int i = 0; i < count; i++) {
		if (events[i].data.ptr)
			serve_connection(sidecar, events[i].data.ptr, receiver);
		else
			accept_connections(sidecar, receiver);
	}
	cds_list_for_each_entry_safe (connection, next, &sidecar->open, link) {
		if (connection->deadline_ns > now_ns && sidecar->open_count <= MAX_CONNECTIONS)
			break;
		end_connection(sidecar, connection, receiver);
	}
}

struct host_connection *sidecar_socket_take_flush(struct sidecar_socket *sidecar)
{
	if (!sidecar || cds_list_empty(&sidecar->flushes))
		return NULL;

	struct host_connection *connection =
		cds_list_first_entry(&sidecar->flushes, struct host_connection, link);
	cds_list_del_init(&connection->link);
	return connection;
}

void sidecar_socket_answer_flush(struct sidecar_socket *sidecar, struct host_connection *connection,
				 bool has_failed)
{
	/* The real cause may name the server or the exporter's files, which hosts should not learn.
	 */
	static const char cause[] = "the sidecar could not deliver everything; its log says why";
	struct host_message answer =
		host_message_make(HOST_ANSWER, has_failed ? -EIO : 0, connection->id);
	struct iovec parts[] = {{&answer, sizeof answer},
				{(void *)cause, has_failed ? strlen(cause) : 0}};

	sendmsg(connection->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
		MSG_DONTWAIT | MSG_NOSIGNAL);
	sidecar_socket_hang_up(sidecar, connection);
}

void sidecar_socket_hang_up(struct sidecar_socket *sidecar, struct host_connection *connection)
{
	free_connection(connection);
	sidecar->flush_count--;
}
