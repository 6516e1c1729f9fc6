/* Starts a copy of this program as a child process, and reads its messages from a socket. */
#ifndef EXPORTER_SYMBOLIZE_CHILD_H
#define EXPORTER_SYMBOLIZE_CHILD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* All zeros is a child that is not running. */
struct child {
	pid_t pid;
	int socket_fd;
};

/* `role` is one of the CHILD_ROLE_ flags in protocol.h. */
int child_start(struct child *child, const char *role, char *const *arguments, size_t count);
/* Kills and reaps it, if it is running. */
void child_stop(struct child *child);
/* Whether a message, or the end of the socket, waits to be read. */
bool child_is_readable(const struct child *child);

/* Reads the next message, and returns its size. -EAGAIN: there is none yet. -EPIPE: the child has
 * gone. */
ssize_t child_try_receive(const struct child *child, void *buffer, size_t capacity);
/* The same, but waits, and subtracts the time that it waited from *timeout_ms. -ETIMEDOUT: that has
 * run out. -ECANCELED: the deadline has passed. */
ssize_t child_receive(const struct child *child, void *buffer, size_t capacity, int64_t *timeout_ms,
		      const _Atomic uint64_t *deadline_ns);

#endif
