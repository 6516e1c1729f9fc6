/* A copy of this program, started for one role, and the socket that leads to it. */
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

int child_start(struct child *child, const char *role, char *const *arguments, size_t count);
/* Kills and reaps it, if it is running. */
void child_stop(struct child *child);
/* Whether a message, or the end of the socket, waits to be read. */
bool child_has_news(const struct child *child);

/* The next message's size. -EPIPE: the child has gone. -ETIMEDOUT: *patience_ms, which counts
 * down, has run out. -ECANCELED: the deadline has passed. */
ssize_t child_receive(const struct child *child, void *buffer, size_t capacity,
		      int64_t *patience_ms, const _Atomic uint64_t *deadline_ns);

#endif
