#include "exporter/symbolize/child.h"
#include "exporter/base/memory.h"
#include "exporter/symbolize/protocol.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	POLL_SLICE_MS = 50,
	REAP_WAIT_MS = 1000,
};

/* Our environment without our own settings, which hold secrets, and without LD_PRELOAD, since a
 * preloaded collector would profile the child. */
static char **child_environment(void)
{
	static const char *const withheld[] = {"RINGPROF_", "PYROSCOPE_", "LD_PRELOAD="};
	size_t count = 0;

	while (environ && environ[count])
		count++;
	char **variables = memory_zeroed(count + 1, sizeof *variables);
	for (size_t i = 0, kept = 0; i < count; i++) {
		bool keep = true;
		for (size_t j = 0; j < sizeof withheld / sizeof *withheld; j++)
			keep = keep && strncmp(environ[i], withheld[j], strlen(withheld[j])) != 0;
		if (keep)
			variables[kept++] = environ[i];
	}
	return variables;
}

static int spawn_self(pid_t *pid, char *const *argv, int socket_fd)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t all, none;

	if (posix_spawn_file_actions_init(&actions) != 0 ||
	    posix_spawnattr_init(&attributes) != 0 ||
	    posix_spawn_file_actions_adddup2(&actions, socket_fd, CHILD_SOCKET_FD) != 0)
		memory_exhausted();
	sigfillset(&all);
	sigemptyset(&none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setsigmask(&attributes, &none);
	/* It gets its own process group so that it survives a Ctrl-C, after which the last window
	 * still needs names. */
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETPGROUP);

	char **variables = child_environment();
	int error = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, argv, variables);
	free(variables);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return -error;
}

int child_start(struct child *child, const char *role, char *const *arguments, size_t count)
{
	int sockets[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
		return -errno;

	char **argv = memory_zeroed(count + 3, sizeof *argv);
	argv[0] = CHILD_NAME;
	argv[1] = (char *)role;
	for (size_t i = 0; i < count; i++)
		argv[i + 2] = arguments[i];
	int result = spawn_self(&pid, argv, sockets[1]);
	free(argv);
	close(sockets[1]);
	if (result < 0) {
		close(sockets[0]);
		return result;
	}
	*child = (struct child){.pid = pid, .socket_fd = sockets[0]};
	return 0;
}

void child_stop(struct child *child)
{
	if (!child->pid)
		return;
	/* The pid is ours to kill only while it is unreaped. The wait is bounded, because a
	 * process that is stuck on a dead network file system does not die. */
	for (int i = 0; i < REAP_WAIT_MS && waitpid(child->pid, NULL, WNOHANG) == 0; i++) {
		kill(child->pid, SIGKILL);
		poll(NULL, 0, 1);
	}
	close(child->socket_fd);
	*child = (struct child){0};
}

bool child_is_readable(const struct child *child)
{
	struct pollfd socket = {.fd = child->socket_fd, .events = POLLIN};

	return child->pid && poll(&socket, 1, 0) > 0;
}

ssize_t child_try_receive(const struct child *child, void *buffer, size_t capacity)
{
	ssize_t size = recv(child->socket_fd, buffer, capacity, MSG_DONTWAIT);

	if (size > 0)
		return size;
	return size < 0 && (errno == EAGAIN || errno == EINTR) ? -EAGAIN : -EPIPE;
}

ssize_t child_receive(const struct child *child, void *buffer, size_t capacity, int64_t *timeout_ms,
		      const _Atomic uint64_t *deadline_ns)
{
	for (;;) {
		ssize_t size = child_try_receive(child, buffer, capacity);
		if (size != -EAGAIN)
			return size;

		uint64_t before_ns = clock_ns(CLOCK_MONOTONIC);
		/* Relaxed: the deadline guards no other data. */
		if (before_ns >= atomic_load_explicit(deadline_ns, memory_order_relaxed))
			return -ECANCELED;
		if (*timeout_ms <= 0)
			return -ETIMEDOUT;

		struct pollfd socket = {.fd = child->socket_fd, .events = POLLIN};
		poll(&socket, 1, POLL_SLICE_MS);
		/* Count at most one slice: time in which this process was suspended is not the
		 * child's fault. */
		uint64_t waited_ms = (clock_ns(CLOCK_MONOTONIC) - before_ns) / NS_PER_MS;
		*timeout_ms -= waited_ms < POLL_SLICE_MS ? (int64_t)waited_ms : POLL_SLICE_MS;
	}
}
