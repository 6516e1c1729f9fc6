#include "collector/control/link.h"
#include "collector/base/descriptors.h"
#include "collector/base/kernel.h"
#include "collector/base/last_error.h"
#include "collector/base/seccomp_filter.h"
#include "collector/control/module_files.h"
#include "collector/control/wake_signal.h"
#include "collector/unwind/module_table.h"
#include "shm/base/folder_group.h"
#include "shm/base/lines.h"
#include "shm/session/host_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83
#endif

#define BACKLOG 16
/* Connections whose request has not arrived yet. A new one evicts the oldest. */
#define MAX_CALLERS 4
/* After each request, so that a flood of them takes little of the host's CPU time. */
#define PAUSE_NS (2 * NS_PER_MS)
#define LONGEST_ANSWER_NS (500 * NS_PER_MS)
#define LISTEN_RETRY_NS NS_PER_SECOND
#define EXPORTER_START_NS (2 * NS_PER_SECOND)
#define MAX_PAGES_TO_FORK 32768 /* a few milliseconds */

static const char *folder;
static uint8_t id[SEGMENT_ID_BYTES];
static char name[HOST_SOCKET_NAME_BYTES];
static bool has_sidecar;
static struct link_commands commands;
static _Atomic bool is_allowed;
/* Whether seccomp still allows the calls that identify our sockets among the host's descriptors,
 * and that dequeue their signals. */
static _Atomic bool may_clean_up;
/* Modules with lower numbers have been sent to an exporter. An exporter that starts later asks for
 * them. */
static _Atomic uint32_t first_unsent;

static struct kept_descriptor listener;
static _Atomic bool awaits_signal;
static bool may_have_calls;
static struct kept_descriptor callers[MAX_CALLERS];
static unsigned callers_accepted;
static uint64_t next_listen_ns;
static uint32_t first_untried;
static bool has_refreshed;
static _Atomic uint64_t exporter_due_ns;

void link_init(const char *ring_folder, const uint8_t ring_id[SEGMENT_ID_BYTES], bool for_sidecar,
	       struct link_commands served)
{
	folder = ring_folder;
	memcpy(id, ring_id, sizeof id);
	host_socket_name(name, id);
	has_sidecar = for_sidecar;
	commands = served;
	atomic_store(&first_unsent, 1);
	first_untried = 1;
	has_refreshed = false;
	next_listen_ns = 0;
	atomic_store(&exporter_due_ns,
		     for_sidecar ? 0 : kernel_clock_ns(CLOCK_MONOTONIC) + EXPORTER_START_NS);
}

static const long calls[] = {SYS_socket,  SYS_ppoll,      SYS_rt_sigtimedwait, SYS_bind,
			     SYS_listen,  SYS_accept4,    SYS_connect,         SYS_sendmsg,
			     SYS_recvmsg, SYS_setsockopt, SYS_getsockopt,      SYS_fchmodat,
			     SYS_pread64, SYS_fcntl,      SYS_fstat,           SYS_read};

/* socket() is tried with real arguments, since a filter may allow some kinds of socket and not
 * ours. The other calls get invalid arguments: they only must not kill. */
static bool try_calls(void)
{
	long fd = raw_syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	size_t count = kernel_may_kill() ? sizeof calls / sizeof *calls : 0;

	for (size_t i = 0; i < count; i++)
		raw_syscall(calls[i], -1, -1);
	if (fd >= 0)
		raw_syscall(SYS_close, fd);
	return fd >= 0 || fd == -EMFILE || fd == -ENFILE;
}

void link_probe_calls(void)
{
	bool allows_all = kernel_allows(try_calls);

	atomic_store(&may_clean_up, allows_all);
	atomic_store(&is_allowed, allows_all);
}

void link_before_filter(const struct sock_fprog *filter)
{
	if (!seccomp_filter_allows(filter, SYS_fcntl) ||
	    !seccomp_filter_allows(filter, SYS_fstat) ||
	    !seccomp_filter_allows(filter, SYS_rt_sigtimedwait))
		atomic_store(&may_clean_up, false);
	for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
		if (!seccomp_filter_allows(filter, calls[i]))
			atomic_store(&is_allowed, false);
}

static bool keep_signalling(struct kept_descriptor *kept, int fd)
{
	wake_signal_route(fd);
	return descriptor_keep(kept, fd);
}

void link_listen(void)
{
	may_have_calls = true; /* at RLIMIT_SIGPENDING, a caller's wake signal is lost */
	if (!atomic_load(&is_allowed) || kernel_clock_ns(CLOCK_MONOTONIC) < next_listen_ns ||
	    descriptor_get(&listener) >= 0)
		return;
	/* The host has closed our socket, perhaps with a connection waiting. */
	if (atomic_load(&awaits_signal))
		wake_signal_drain_overflow();

	int fd = host_socket_listen(folder, name, BACKLOG, false);
	/* Refuse descriptors from callers, since closing one could block for ever. Needs Linux
	 * 6.16. */
	if (fd >= 0 && !commands.take_task_file)
		raw_syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_PASSRIGHTS, &(int){0}, sizeof(int));
	if (fd >= 0 && keep_signalling(&listener, fd))
		atomic_store(&awaits_signal, true);
	else
		next_listen_ns = kernel_clock_ns(CLOCK_MONOTONIC) + LISTEN_RETRY_NS;
}

static struct ucred peer_of(int fd)
{
	struct ucred peer = {.uid = (uid_t)-1};

	raw_syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
	return peer;
}

static uint64_t pid_namespace_at(const char *path)
{
	struct stat file = {0};

	raw_syscall(SYS_newfstatat, AT_FDCWD, path, &file, 0);
	return file.st_ino;
}

/* Whether the exporter can see this process in /proc: same user, same PID namespace. The exporter
 * applies the same rule on its side. */
static bool is_seen_by(struct ucred exporter)
{
	uint64_t own_namespace = pid_namespace_at("/proc/self/ns/pid");
	char path[48];

	stpcpy(lines_put_number(stpcpy(path, "/proc/"), (uint32_t)exporter.pid), "/ns/pid");
	return exporter.uid == (uid_t)raw_syscall(SYS_geteuid) && exporter.pid > 0 &&
	       own_namespace && pid_namespace_at(path) == own_namespace;
}

/* How many descriptors to send on one connection. Descriptors in flight count against
 * RLIMIT_NOFILE, summed over all of a user's processes, and past that limit the host could send
 * none of its own. With this cap, a stalled sidecar with a full backlog holds at most half of the
 * limit. */
static uint32_t files_per_call(void)
{
	struct rlimit limit = {0};

	raw_syscall(SYS_prlimit64, 0, RLIMIT_NOFILE, 0, &limit);
	uint64_t share = limit.rlim_cur / 2 / EXPORTER_MAX_CALLS;
	return share < 2 ? 2 : share < SEGMENT_MAX_MODULES ? (uint32_t)share : SEGMENT_MAX_MODULES;
}

/* Sends module files to a sidecar that has not asked for them. With `must_be_seen`, returns -EXDEV
 * if the sidecar can't see this process. */
static int push_files(bool uses_open_files, bool must_be_seen)
{
	struct file_transfer transfer = {must_be_seen ? 1 : atomic_load(&first_unsent),
					 uses_open_files, false};
	uint32_t most_files = files_per_call();
	int result;

	do {
		int fd = host_socket_connect(folder, EXPORTER_SOCKET_NAME);

		if (fd < 0)
			return fd;
		result = must_be_seen && !transfer.has_begun && !is_seen_by(peer_of(fd))
				 ? -EXDEV
				 : module_files_send(fd, id, &transfer, most_files);
		raw_syscall(SYS_close, fd);
		if (result >= 0)
			atomic_store(&first_unsent, transfer.next_number);
	} while (result > 0);
	return result;
}

/* Answers HOST_WANT_FILES. The send buffer is made as small as possible, so that the socket is
 * writable only while at most one message is in flight. */
static void send_files_in_answer(struct kept_descriptor *caller, uint32_t first)
{
	uint64_t deadline_ns = kernel_clock_ns(CLOCK_MONOTONIC) + LONGEST_ANSWER_NS;
	struct file_transfer transfer = {first, true, false};
	uint32_t most_files = files_per_call() / 2;
	struct pollfd room = {.fd = descriptor_get(caller), .events = POLLOUT};
	int result;

	raw_syscall(SYS_setsockopt, room.fd, SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int));
	while ((result = module_files_send(descriptor_get(caller), id, &transfer, most_files)) >
	       0) {
		uint64_t now_ns = kernel_clock_ns(CLOCK_MONOTONIC);
		struct timespec timeout = kernel_timespec(deadline_ns - now_ns);

		if (now_ns >= deadline_ns || raw_syscall(SYS_ppoll, &room, 1, &timeout) == 0)
			return;
	}
	if (result == 0 && first <= atomic_load(&first_unsent))
		atomic_store(&first_unsent, transfer.next_number);
}

bool link_has_sidecar(void)
{
	return has_sidecar;
}

void link_refresh(void)
{
	if (!has_sidecar || !atomic_load(&is_allowed))
		return;
	if (has_refreshed) /* skipped the first time, to spare short-lived processes */
		module_files_scan_libraries();
	has_refreshed = true;
	module_files_open_new();

	uint32_t end = module_table_last_number() + 1;
	if (first_untried < end && push_files(true, false) != -EAGAIN)
		first_untried = end;
}

bool link_hand_over(bool uses_open_files)
{
	struct stat status = {0};

	return atomic_load(&is_allowed) &&
	       raw_syscall(SYS_newfstatat, AT_FDCWD, folder, &status, 0) == 0 &&
	       folder_is_private(&status, (uid_t)raw_syscall(SYS_geteuid)) &&
	       push_files(uses_open_files, true) == 0;
}

void link_send_files(void)
{
	if (has_sidecar && atomic_load(&is_allowed))
		push_files(false, false);
}

static void take_resident_pages(char *line, void *pages)
{
	*(uint64_t *)pages = lines_number(lines_next_field(line), 10);
}

/* Under a filter the probe costs a fork, which copies the page tables of all that is resident. */
static bool is_cheap_to_probe(void)
{
	uint64_t pages = 0;
	char line[64];

	if (kernel_may_kill())
		lines_read("/proc/self/statm", line, sizeof line, take_resident_pages, &pages);
	return pages <= MAX_PAGES_TO_FORK;
}

/* The probe is made once, and only by a host that needs it. */
static bool may_send_libraries(void)
{
	static _Atomic enum {
		UNTRIED,
		ALLOWED,
		FORBIDDEN
	} probe;
	struct rlimit limit = {0};

	if (atomic_load(&probe) == UNTRIED)
		atomic_store(&probe, atomic_load(&is_allowed) || (is_cheap_to_probe() &&
								  kernel_allows(try_calls))
					     ? ALLOWED
					     : FORBIDDEN);
	/* Libraries in flight then take at most a quarter of the limit: see files_per_call(). */
	return atomic_load(&probe) == ALLOWED &&
	       raw_syscall(SYS_prlimit64, 0, RLIMIT_NOFILE, 0, &limit) == 0 &&
	       limit.rlim_cur >= 4 * EXPORTER_MAX_CALLS;
}

/* `ringprof run` starts the exporter and the program together, so the exporter's socket may not
 * exist yet. Once the name exists there is no need to wait, whether or not the exporter still
 * runs. */
static void wait_for_exporter(void)
{
	long result;

	if (kernel_clock_ns(CLOCK_MONOTONIC) >= atomic_load(&exporter_due_ns))
		return;

	long fd = raw_syscall(SYS_openat, AT_FDCWD, folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return;
	while ((result = raw_syscall(SYS_faccessat, fd, LIBRARY_SOCKET_NAME, F_OK)) == -ENOENT &&
	       kernel_clock_ns(CLOCK_MONOTONIC) < atomic_load(&exporter_due_ns) &&
	       raw_syscall(SYS_faccessat, AT_FDCWD, folder, F_OK) == 0)
		kernel_sleep_ns(PAUSE_NS);
	/* On a timeout, create a placeholder so that other processes don't wait too. An exporter
	 * replaces it with its socket. */
	if (result == -ENOENT)
		raw_syscall(SYS_mknodat, fd, LIBRARY_SOCKET_NAME, S_IFREG | 0600, 0);
	raw_syscall(SYS_close, fd);
}

void link_send_library(const char *path)
{
	if (!folder || !module_files_is_temporary_library(path) || !may_send_libraries())
		return;

	wait_for_exporter();

	int fd = host_socket_connect(folder, LIBRARY_SOCKET_NAME);
	if (fd < 0)
		return;
	module_files_send_library(fd, id, path);
	raw_syscall(SYS_close, fd);
}

static int execute(const struct host_message *request)
{
	if (request->version != HOST_SOCKET_VERSION)
		return -EPROTONOSUPPORT;
	if (memcmp(request->id, id, sizeof id) != 0)
		return -ESRCH;
	switch (request->kind) {
	case HOST_PAUSE:
	case HOST_RESUME:
		return commands.set_paused(request->kind == HOST_PAUSE);
	case HOST_SET_RATE:
		return request->value < 1 || request->value > HOST_MAX_RATE_HZ
			       ? -ERANGE
			       : commands.set_rate((uint32_t)request->value);
	case HOST_GATHER_MEMORY:
		return commands.gather_memory();
	case HOST_WANT_FILES:
		return request->value < 1 ? -ERANGE : 0;
	default:
		return -EPROTONOSUPPORT;
	}
}

/* Takes or closes every descriptor in the packet. Threads' /proc files are accepted only from root,
 * since nobody else can have opened them for us. */
static void take_files(int fd, const struct host_message *message, const struct msghdr *packet)
{
	const struct cmsghdr *rights = CMSG_FIRSTHDR(packet);
	size_t count = rights && rights->cmsg_type == SCM_RIGHTS
			       ? (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int)
			       : 0;
	bool are_wanted = count && message->kind == HOST_TASK_FILES && commands.take_task_file &&
			  peer_of(fd).uid == 0;

	for (size_t i = 0; i < count; i++) {
		int file = ((const int *)CMSG_DATA(rights))[i];

		if (are_wanted)
			commands.take_task_file(message->tids[i], file);
		else
			raw_syscall(SYS_close, file);
	}
}

static void serve_caller(struct kept_descriptor *caller)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(HOST_MESSAGE_MAX_TASKS * sizeof(int))] = {
		0};
	struct host_message request = {0};
	/* Receive descriptors only into a private table, never into the host's. */
	struct msghdr packet = {.msg_iov = &(struct iovec){&request, sizeof request},
				.msg_iovlen = 1,
				.msg_control = control,
				.msg_controllen = descriptors_are_private() ? sizeof control : 0};
	int fd = descriptor_get(caller);
	long size = fd < 0 ? -EAGAIN
			   : raw_syscall(SYS_recvmsg, fd, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

	if (size == -EAGAIN)
		return;
	take_files(fd, &request, &packet);
	if (request.kind == HOST_TASK_FILES) /* more may follow */
		return;

	int result = size == sizeof request ? execute(&request) : -EPROTO;
	struct host_message answer = host_message_make(HOST_ANSWER, result, id);

	fd = descriptor_get(caller); /* check again: the request may have taken a while */
	if (fd >= 0 && result == 0 && request.kind == HOST_WANT_FILES)
		send_files_in_answer(caller, (uint32_t)request.value);
	else if (fd >= 0)
		host_socket_send(fd, &answer, NULL);
	descriptor_drop(caller);
}

static void accept_caller(void)
{
	struct kept_descriptor *caller = &callers[callers_accepted++ % MAX_CALLERS];
	int fd = descriptor_get(&listener);

	descriptor_drop(caller);
	if (fd >= 0)
		fd = (int)raw_syscall(SYS_accept4, fd, 0, 0, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd >= 0 && keep_signalling(caller, fd))
		serve_caller(caller);
	else if (fd == -EMFILE || fd == -ENFILE) /* the socket stays readable, so don't spin */
		kernel_sleep_ns(25 * PAUSE_NS);
}

/* Returns whether any socket was readable. */
static bool serve_calls(void)
{
	struct pollfd watched[MAX_CALLERS + 1];

	for (size_t i = 0; i <= MAX_CALLERS; i++)
		watched[i] = (struct pollfd){
			.fd = descriptor_get(i < MAX_CALLERS ? &callers[i] : &listener),
			.events = POLLIN};
	if (raw_syscall(SYS_ppoll, watched, MAX_CALLERS + 1, &(struct timespec){0}) <= 0)
		return false;
	for (size_t i = 0; i < MAX_CALLERS; i++)
		if (watched[i].revents)
			serve_caller(&callers[i]);
	if (watched[MAX_CALLERS].revents)
		accept_caller();
	wake_signal_drain_overflow();
	kernel_sleep_ns(PAUSE_NS);
	return true;
}

static bool is_serving(void)
{
	return atomic_load(&is_allowed) && atomic_load(&awaits_signal);
}

static void close_sockets(void)
{
	descriptor_drop(&listener);
	for (size_t i = 0; i < MAX_CALLERS; i++)
		descriptor_drop(&callers[i]);
}

/* For when a new filter forbids serving. Close the sockets if we can, or their signals would pile
 * up. */
static void stop_serving(void)
{
	if (atomic_load(&may_clean_up)) {
		close_sockets();
		wake_signal_drain();
		wake_signal_drain_overflow();
	} else if (descriptors_are_private()) {
		close_sockets();
	}
}

bool link_serve(uint64_t wait_ns)
{
	if (!atomic_load(&is_allowed) && atomic_exchange(&awaits_signal, false))
		stop_serving();
	if (!is_serving())
		return false;
	if (may_have_calls) {
		wake_signal_drain();
		may_have_calls = serve_calls();
		return true;
	}

	long result = wake_signal_wait(wait_ns);
	may_have_calls = result > 0;
	return result > 0 || result == -EAGAIN || result == -EINTR;
}

void link_close(void)
{
	atomic_store(&awaits_signal, false);
	close_sockets();
	next_listen_ns = 0;
	module_files_close();
}

void link_wake(uint32_t helper_tid)
{
	if (atomic_load(&awaits_signal))
		wake_signal_send(helper_tid);
}

bool link_await_signals(uint32_t helper_tid, uint64_t end_ns)
{
	return is_serving() && wake_signal_await_drain(helper_tid, end_ns);
}

int link_flush(uint64_t timeout_ns)
{
	struct host_message request = host_message_make(HOST_FLUSH, 0, id);
	char words[512];

	if (!atomic_load(&is_allowed))
		return last_error_set_fixed(-EPERM,
					    "a seccomp filter keeps us from asking the sidecar");
	link_send_files();

	int result = host_socket_ask(folder, EXPORTER_SOCKET_NAME, &request, timeout_ns, words,
				     sizeof words);
	if (result == -ENOTCONN)
		return last_error_set(result,
				      "no exporter serves %s now; the samples wait there for one",
				      folder);
	if (result == -ETIMEDOUT)
		return last_error_set(result, "the exporter did not answer within %llu ms",
				      (unsigned long long)(timeout_ns / NS_PER_MS));
	if (result < 0 && *words)
		return last_error_set(result, "%s", words);
	return result < 0 ? last_error_set(result, "can't ask the exporter: %s", strerror(-result))
			  : 0;
}
