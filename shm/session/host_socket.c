#include "shm/session/host_socket.h"
#include "shm/base/clock.h"
#include "shm/base/folder_group.h"
#include "shm/base/lines.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define SOCKET_TYPE (SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC)
#define BUSY_PAUSE_NS (5 * NS_PER_MS)

void host_socket_name(char name[HOST_SOCKET_NAME_BYTES], const uint8_t id[SEGMENT_ID_BYTES])
{
	static const char digits[] = "0123456789abcdef";

	for (size_t i = 0; i < SEGMENT_ID_BYTES; i++) {
		*name++ = digits[id[i] >> 4];
		*name++ = digits[id[i] & 15];
	}
	memcpy(name, HOST_SOCKET_SUFFIX, sizeof HOST_SOCKET_SUFFIX);
}

struct host_message host_message_make(enum host_message_kind kind, int32_t value,
				      const uint8_t id[SEGMENT_ID_BYTES])
{
	struct host_message message = {
		.version = HOST_SOCKET_VERSION, .kind = (uint16_t)kind, .value = value};

	memcpy(message.id, id, SEGMENT_ID_BYTES);
	return message;
}

static bool address_by_path(struct sockaddr_un *address, const char *folder, const char *name)
{
	*address = (struct sockaddr_un){.sun_family = AF_UNIX};
	if (strlen(folder) + 1 + strlen(name) >= sizeof address->sun_path)
		return false;
	stpcpy(stpcpy(stpcpy(address->sun_path, folder), "/"), name);
	return true;
}

/* The file open as `fd`, or `name` inside it. Not /proc/self: a thread may have its own table. */
static void address_by_descriptor(struct sockaddr_un *address, int fd, const char *name)
{
	*address = (struct sockaddr_un){.sun_family = AF_UNIX};
	char *end =
		lines_put_number(stpcpy(address->sun_path, "/proc/thread-self/fd/"), (uint32_t)fd);

	if (name)
		stpcpy(stpcpy(end, "/"), name);
}

static int open_folder(const char *folder)
{
	return (int)raw_syscall(SYS_openat, AT_FDCWD, folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* Others may write to the folder, so refuse a name that is a link to somewhere else. */
static int open_socket_file(int folder_fd, const char *name)
{
	struct stat file = {0};
	int fd = (int)raw_syscall(SYS_openat, folder_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0 || (raw_syscall(SYS_newfstatat, fd, "", &file, AT_EMPTY_PATH) == 0 &&
		       S_ISSOCK(file.st_mode) && file.st_nlink == 1))
		return fd;
	raw_syscall(SYS_close, fd);
	return -ENOTSOCK;
}

static int set_mode(const char *folder, int folder_fd, const char *name, bool for_all_writers)
{
	struct sockaddr_un link;
	struct stat parent = {0};
	int fd = open_socket_file(folder_fd, name);

	if (fd < 0)
		return fd;
	mode_t mode = folder_share_file(folder, fd) ? 0660 : 0600;
	raw_syscall(SYS_newfstatat, folder_fd, "", &parent, AT_EMPTY_PATH);
	if (for_all_writers && parent.st_mode & S_IWOTH)
		mode = 0666;
	address_by_descriptor(&link, fd, NULL);
	long result = raw_syscall(SYS_fchmodat, AT_FDCWD, link.sun_path, mode);
	if (result == -ENOENT) /* no /proc */
		result = raw_syscall(SYS_fchmodat, folder_fd, name, mode);
	raw_syscall(SYS_close, fd);
	return (int)result;
}

int host_socket_listen(const char *folder, const char *name, int backlog, bool for_all_writers)
{
	struct sockaddr_un address;
	int folder_fd = open_folder(folder);

	if (folder_fd < 0)
		return folder_fd;
	if (!address_by_path(&address, folder, name))
		address_by_descriptor(&address, folder_fd, name);
	raw_syscall(SYS_unlinkat, folder_fd, name, 0);

	long fd = raw_syscall(SYS_socket, AF_UNIX, SOCKET_TYPE, 0);
	long result = fd < 0 ? fd : raw_syscall(SYS_bind, fd, &address, sizeof address);
	/* Nobody can connect until we listen, so the mode that the umask gave does no harm. */
	if (result == 0)
		result = set_mode(folder, folder_fd, name, for_all_writers);
	if (result == 0)
		result = raw_syscall(SYS_listen, fd, backlog);
	if (result < 0 && fd >= 0)
		raw_syscall(SYS_close, fd);
	raw_syscall(SYS_close, folder_fd);
	return (int)(result < 0 ? result : fd);
}

int host_socket_connect(const char *folder, const char *name)
{
	struct sockaddr_un address;
	int folder_fd = open_folder(folder);
	int file_fd = folder_fd < 0 ? folder_fd : open_socket_file(folder_fd, name);

	if (folder_fd >= 0)
		raw_syscall(SYS_close, folder_fd);
	if (file_fd < 0)
		return file_fd == -ENOENT ? -ENOTCONN : file_fd;

	address_by_descriptor(&address, file_fd, NULL);
	long fd = raw_syscall(SYS_socket, AF_UNIX, SOCKET_TYPE, 0);
	long result = fd < 0 ? fd : raw_syscall(SYS_connect, fd, &address, sizeof address);
	if (result == -ENOENT && address_by_path(&address, folder, name)) /* no /proc */
		result = raw_syscall(SYS_connect, fd, &address, sizeof address);
	if (result < 0 && fd >= 0)
		raw_syscall(SYS_close, fd);
	raw_syscall(SYS_close, file_fd);
	return result == -ECONNREFUSED ? -ENOTCONN : (int)(result < 0 ? result : fd);
}

int host_socket_send(int fd, const struct host_message *message, const int *files)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(HOST_MESSAGE_MAX_FILES * sizeof fd)] = {0};
	struct iovec body = {(void *)message, sizeof *message};
	struct msghdr packet = {.msg_iov = &body, .msg_iovlen = 1};

	if (files && message->value > 0) {
		size_t size = (size_t)message->value * sizeof fd;
		struct cmsghdr *rights = (struct cmsghdr *)control;

		packet.msg_control = control;
		packet.msg_controllen = CMSG_SPACE(size);
		rights->cmsg_level = SOL_SOCKET;
		rights->cmsg_type = SCM_RIGHTS;
		rights->cmsg_len = CMSG_LEN(size);
		memcpy(CMSG_DATA(rights), files, size);
	}
	long result = raw_syscall(SYS_sendmsg, fd, &packet, MSG_DONTWAIT | MSG_NOSIGNAL);
	return result < 0 ? (int)result : 0;
}

struct wait_limit {
	uint64_t deadline_ns;
	int cancel_fd; /* may be -1 */
};

/* Waits until `fd`, which may be -1, is readable, but for at most `most_ns`. */
static int wait_a_while(int fd, struct wait_limit limit, uint64_t most_ns)
{
	uint64_t now_ns = clock_ns_by_syscall(CLOCK_MONOTONIC);
	uint64_t deadline_ns = limit.deadline_ns;

	if (now_ns >= deadline_ns)
		return -ETIMEDOUT;
	uint64_t wait_ns = deadline_ns - now_ns < most_ns ? deadline_ns - now_ns : most_ns;
	struct timespec timeout = {(time_t)(wait_ns / NS_PER_SECOND),
				   (long)(wait_ns % NS_PER_SECOND)};
	struct pollfd watched[] = {{.fd = fd, .events = POLLIN},
				   {.fd = limit.cancel_fd, .events = POLLIN}};
	raw_syscall(SYS_ppoll, watched, 2, &timeout);
	return watched[1].revents ? -ECANCELED : 0;
}

static int await_answer(int fd, struct wait_limit limit, char *text, size_t capacity)
{
	struct host_message answer = {0};
	struct iovec parts[] = {{&answer, sizeof answer}, {text, capacity ? capacity - 1 : 0}};
	struct msghdr packet = {.msg_iov = parts, .msg_iovlen = 2};
	long size;
	int result;

	while ((size = raw_syscall(SYS_recvmsg, fd, &packet, MSG_DONTWAIT)) == -EAGAIN)
		if ((result = wait_a_while(fd, limit, NS_PER_SECOND)) < 0)
			return result;
	if (size <= 0)
		return -ECONNRESET;
	if (size < (long)sizeof answer || answer.kind != HOST_ANSWER || answer.value > 0 ||
	    answer.value < -4095)
		return -EPROTO;
	if (capacity)
		text[(size_t)size - sizeof answer] = '\0';
	return answer.value;
}

static int ask(const char *folder, const char *name, const struct host_message *request,
	       struct wait_limit limit, char *text, size_t capacity)
{
	int fd, result;

	if (capacity)
		*text = '\0';
	while ((fd = host_socket_connect(folder, name)) == -EAGAIN)
		if ((result = wait_a_while(-1, limit, BUSY_PAUSE_NS)) < 0)
			return result;
	if (fd < 0)
		return fd;
	result = host_socket_send(fd, request, NULL);
	if (result == 0)
		result = await_answer(fd, limit, text, capacity);
	raw_syscall(SYS_close, fd);
	return result;
}

int host_socket_ask(const char *folder, const char *name, const struct host_message *request,
		    uint64_t timeout_ns, char *text, size_t capacity)
{
	return ask(folder, name, request,
		   (struct wait_limit){clock_ns_by_syscall(CLOCK_MONOTONIC) + timeout_ns, -1}, text,
		   capacity);
}

int host_socket_call(const char *folder, const uint8_t id[SEGMENT_ID_BYTES],
		     enum host_message_kind kind, int32_t value, uint64_t timeout_ns, int cancel_fd)
{
	struct host_message request = host_message_make(kind, value, id);
	char name[HOST_SOCKET_NAME_BYTES];

	host_socket_name(name, id);
	return ask(
		folder, name, &request,
		(struct wait_limit){clock_ns_by_syscall(CLOCK_MONOTONIC) + timeout_ns, cancel_fd},
		NULL, 0);
}

const char *host_socket_error_text(int error)
{
	switch (error) {
	case -ENOTCONN:
		return "the host has no helper thread; set helper-thread=on";
	case -ETIMEDOUT:
		return "the host did not answer in time; it may be stopped";
	case -ESRCH:
	case -ECONNRESET:
	case -EPIPE:
		return "the host is no longer being profiled";
	case -EACCES:
		return "the host's socket belongs to another user, and is not shared with our "
		       "group";
	case -ECANCELED:
		return "the exporter ended before the host answered";
	case -ERANGE:
		return "the rate must be from 1 to 10000, or to 1000 for a program with an older "
		       "ringprof";
	case -EPROTO:
	case -EPROTONOSUPPORT:
		return "the host runs a release of ringprof that does not know this request";
	default:
		return strerror(-error);
	}
}
