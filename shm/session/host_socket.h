/*
 * The sockets in a folder of rings. All are SOCK_SEQPACKET, and a connection carries one
 * struct host_message from the side that connects, and then its answer.
 *
 *   <ring id>.sock   a host's helper thread: pause, resume, set the rate, send files, gather
 *   hosts.sock       a sidecar exporter: files that hosts push, and requests to flush
 *   libraries.sock   any exporter: a library that is about to be loaded, with no answer
 *
 * The modes of the sockets decide who may connect. Everything here is raw system calls with a
 * small stack, so it is safe after fork and leaves errno alone.
 */
#ifndef SHM_SESSION_HOST_SOCKET_H
#define SHM_SESSION_HOST_SOCKET_H

#include "shm/ring/layout.h"

#include <stdbool.h>

#define HOST_SOCKET_VERSION 1
#define HOST_SOCKET_SUFFIX ".sock"
#define HOST_SOCKET_NAME_BYTES (2 * SEGMENT_ID_BYTES + sizeof HOST_SOCKET_SUFFIX)
#define EXPORTER_SOCKET_NAME "hosts.sock"
#define LIBRARY_SOCKET_NAME "libraries.sock"
/* The most connections that may wait for an exporter to accept them, and the most that it opens to
 * ask for files. */
#define EXPORTER_MAX_CALLS 64
#define HOST_MESSAGE_MAX_FILES 32
#define HOST_MESSAGE_MAX_TASKS 16
#define HOST_MAX_TASK_FILES 512 /* that a host keeps */
#define HOST_MAX_RATE_HZ 10000

/* Never renumber. */
enum host_message_kind {
	HOST_PAUSE = 1,
	HOST_RESUME,
	HOST_SET_RATE,   /* value: Hz */
	HOST_WANT_FILES, /* value: the first module number. Answered by HOST_FILES until the end. */
	HOST_FILES,      /* value: how many descriptors come with it */
	HOST_FLUSH,
	HOST_ANSWER, /* value: 0 or -errno. A failure's text may follow in the same packet. */
	HOST_GATHER_MEMORY, /* gather memory figures, and jemalloc's dump */
	/* Sends a host the /proc `syscall` files of its threads, which it can't open after a change
	 * of user. There is no answer, and one connection may carry several. value: how many
	 * descriptors come with it. */
	HOST_TASK_FILES,
	HOST_LIBRARY, /* value: 1, for its descriptor */
};

struct host_message {
	uint16_t version;
	uint16_t kind;
	int32_t value;
	uint8_t id[SEGMENT_ID_BYTES]; /* the ring that it is about */
	union {
		/* Each descriptor's module number; 0 is the perf map. */
		uint16_t modules[HOST_MESSAGE_MAX_FILES];
		uint32_t tids[HOST_MESSAGE_MAX_TASKS]; /* with HOST_TASK_FILES */
		struct {
			uint8_t build_id[MODULE_BUILD_ID_BYTES];
			uint8_t build_id_bytes;
		} library;
	};
};

_Static_assert(sizeof(struct host_message) == 88, "protocol");

/* Asks the host of ring `id` to pause, resume or take `value` as its rate. Waits until it has, for
 * at most `timeout_ns`, or until `cancel_fd` is readable. host_socket_error_text explains a
 * failure. */
int host_socket_call(const char *folder, const uint8_t id[SEGMENT_ID_BYTES],
		     enum host_message_kind kind, int32_t value, uint64_t timeout_ns,
		     int cancel_fd);
const char *host_socket_error_text(int error);

/* The building blocks of host_socket_call. Descriptors are non-blocking and close-on-exec. */
void host_socket_name(char name[HOST_SOCKET_NAME_BYTES], const uint8_t id[SEGMENT_ID_BYTES]);
struct host_message host_message_make(enum host_message_kind kind, int32_t value,
				      const uint8_t id[SEGMENT_ID_BYTES]);
/* Replaces whatever had the name. `folder` may be longer than a socket's address. With
 * `for_all_writers`, a folder that anyone may write to gets a socket that anyone may use. */
int host_socket_listen(const char *folder, const char *name, int backlog, bool for_all_writers);
/* Never waits, and follows no link. -ENOTCONN: nobody listens. -EAGAIN: its backlog is full. */
int host_socket_connect(const char *folder, const char *name);
/* Never waits. `files` has message->value descriptors, or is NULL. */
int host_socket_send(int fd, const struct host_message *message, const int *files);
/* Connects, sends, and returns the answer's value or -errno. `text` gets what came with it. */
int host_socket_ask(const char *folder, const char *name, const struct host_message *request,
		    uint64_t timeout_ns, char *text, size_t capacity);

#endif
