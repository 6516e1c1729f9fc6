/* A sidecar's end of shm/session/host_socket.h, over which hosts pass their files and ask for
 * flushes. For one thread. Nothing here waits, whatever a peer does or leaves undone. */
#ifndef EXPORTER_SOURCE_MODULES_SIDECAR_SOCKET_H
#define EXPORTER_SOURCE_MODULES_SIDECAR_SOCKET_H

#include "shm/session/host_socket.h"
#include <sys/types.h>

struct sidecar_socket;
struct host_connection;

/* `uid` is the sender's, by the kernel's word. Anyone may claim any ring `id`. */
struct file_receiver {
	/* Takes `fd`, which may be of any kind. */
	void (*file)(void *context, const uint8_t *id, uid_t uid, uint32_t number, int fd);
	/* A sidecar_socket_ask is over, whether the host answered or not. */
	void (*answered)(void *context, const uint8_t *id);
	void *context;
};

/* `folder` is borrowed. */
struct sidecar_socket *sidecar_socket_new(const char *folder);
/* Listens again, in a folder that has been made again. Accepts NULL. */
void sidecar_socket_listen(struct sidecar_socket *sidecar);
void sidecar_socket_free(struct sidecar_socket *sidecar);

/* Readable when sidecar_socket_serve has work; -1 for NULL. */
int sidecar_socket_fd(const struct sidecar_socket *sidecar);
void sidecar_socket_serve(struct sidecar_socket *sidecar, const struct file_receiver *receiver);
/* Asks a host for its perf map, and its modules from `first` on. -EAGAIN: ask again shortly. */
int sidecar_socket_ask(struct sidecar_socket *sidecar, const uint8_t id[SEGMENT_ID_BYTES],
		       uint32_t first);

/* The next host that has asked for a flush, or NULL. Accepts NULL. */
struct host_connection *sidecar_socket_take_flush(struct sidecar_socket *sidecar);
/* Answers such a host, and closes the connection. */
void sidecar_socket_answer_flush(struct sidecar_socket *sidecar, struct host_connection *connection,
				 bool has_failed);

/* Closes it without an answer. */
void sidecar_socket_hang_up(struct sidecar_socket *sidecar, struct host_connection *connection);

/* These serve any socket that hosts pass files over. */
struct passed_file {
	uint64_t device; /* as struct process_mapping has it */
	uint64_t inode, size, mtime_ns;
};

/* The user at the other end, by the kernel's word. */
uid_t passed_file_sender(int socket_fd);
/* Receives one message, whose kind is 0 if it is malformed, and up to *count descriptors, which it
 * then counts. Returns the size, or -errno. */
ssize_t passed_file_receive(int socket_fd, struct host_message *message, int *files, size_t *count);
/* Whether `fd` is a regular file that is open for reading. It asks no file system to do any work.
 */
bool passed_file_check(int fd, struct passed_file *file);
/* Closes a descriptor that came from a host, without lingering. */
void passed_file_discard(int fd);

#endif
