#include "exporter/service/control/server.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/service/control/address.h"
#include "exporter/service/control/registry.h"

#include <errno.h>
#include <fcntl.h>
#include <nng/nng.h>
#include <nng/protocol/reqrep0/rep.h>
#include <nng/protocol/reqrep0/req.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define WORKER_COUNT (CONTROL_MAX_SLOW_COMMANDS + 1) /* one is always free for status */
#define MAX_REQUEST_BYTES ((size_t)64 << 10)
#define SEND_TIMEOUT_MS 5000
#define RETRY_MS 1000
#define STACK_BYTES ((size_t)1 << 20)
#define PROBE_MS 2000

struct control_server {
	const struct control_context *context;
	int control_fd;
	int wake_fd;
	int reopen_fd; /* an eventfd */
	char *link;
	pthread_t thread;
	bool thread_started;
	nng_socket socket;
	nng_listener listener;
	pthread_t workers[WORKER_COUNT];
	size_t worker_count;
};

void control_prepare_nng(void)
{
	pthread_attr_t usual, small;
	nng_socket socket;

	/* nng's stacks count against RLIMIT_AS, and it has no setting for their size. So lower the
	 * process's default while it starts its threads. */
	if (pthread_getattr_default_np(&usual) != 0)
		return;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, STACK_BYTES);
	pthread_setattr_default_np(&small);
	if (nng_rep0_open(&socket) == 0)
		nng_close(socket);
	pthread_setattr_default_np(&usual);
	pthread_attr_destroy(&small);
	pthread_attr_destroy(&usual);
}

static void answer(const struct control_server *server, nng_ctx context, nng_aio *aio)
{
	nng_msg *message = nng_aio_get_msg(aio);
	char *reply =
		control_dispatch(server->context, nng_msg_body(message), nng_msg_len(message));

	nng_msg_clear(message);
	if (nng_msg_append(message, reply, strlen(reply)) != 0)
		memory_exhausted();
	free(reply);
	nng_aio_set_msg(aio, message);
	nng_aio_set_timeout(aio, SEND_TIMEOUT_MS);
	nng_ctx_send(context, aio);
	nng_aio_wait(aio);
	if (nng_aio_result(aio) != 0)
		nng_msg_free(message);
}

static void *serve_requests(void *argument)
{
	const struct control_server *server = argument;
	nng_ctx context;
	nng_aio *aio;

	if (nng_ctx_open(&context, server->socket) != 0)
		return NULL;
	if (nng_aio_alloc(&aio, NULL, NULL) != 0)
		memory_exhausted();
	for (int result = 0; result != NNG_ECLOSED;) {
		nng_aio_set_timeout(aio, NNG_DURATION_INFINITE);
		nng_ctx_recv(context, aio);
		nng_aio_wait(aio);
		result = nng_aio_result(aio);
		if (result == 0)
			answer(server, context, aio);
	}
	nng_aio_free(aio);
	nng_ctx_close(context);
	return NULL;
}

/* Returns 0, or one of nng's errors. */
static int start_workers(struct control_server *server)
{
	pthread_attr_t attributes;

	if (!server->context->settings->listen) /* or the endpoints have done so */
		control_prepare_nng();
	int result = nng_rep0_open(&server->socket);
	if (result != 0)
		return result;
	nng_socket_set_size(server->socket, NNG_OPT_RECVMAXSZ, MAX_REQUEST_BYTES);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	while (server->worker_count < WORKER_COUNT &&
	       pthread_create(&server->workers[server->worker_count], &attributes, serve_requests,
			      server) == 0)
		server->worker_count++;
	pthread_attr_destroy(&attributes);
	if (server->worker_count)
		return 0;
	nng_close(server->socket);
	return NNG_ENOMEM;
}

/* Probes our own socket. nng 1.5 stops accepting clients once one has disconnected before the
 * handshake, and the listener must then be replaced. */
static bool is_answering(const struct control_address *address)
{
	char request[] = "{}";
	nng_msg *reply = NULL;
	nng_socket probe;

	if (nng_req0_open(&probe) != 0)
		return true;
	nng_socket_set_ms(probe, NNG_OPT_SENDTIMEO, PROBE_MS);
	nng_socket_set_ms(probe, NNG_OPT_RECVTIMEO, PROBE_MS);
	bool answered = nng_dial(probe, address->url, NULL, 0) == 0 &&
			nng_send(probe, request, strlen(request), 0) == 0 &&
			nng_recvmsg(probe, &reply, 0) == 0;
	if (answered)
		nng_msg_free(reply);
	nng_close(probe);
	return answered;
}

/* Returns 0, or one of nng's errors. */
static int make_ready(struct control_server *server)
{
	struct control_address address;
	int result = server->worker_count ? 0 : start_workers(server);

	if (result != 0)
		return result;
	if (control_address_of(server->context->folder, server->control_fd, CONTROL_SOCKET_NAME,
			       &address) < 0)
		return NNG_EADDRINVAL;
	if (is_answering(&address))
		return 0;
	nng_listener_close(server->listener);
	unlinkat(server->control_fd, CONTROL_SOCKET_NAME, 0);
	result = nng_listener_create(&server->listener, server->socket, address.url);
	if (result == 0)
		result = nng_listener_set_int(server->listener, NNG_OPT_IPC_PERMISSIONS, 0600);
	return result == 0 ? nng_listener_start(server->listener, 0) : result;
}

static int open_wake_socket(struct control_server *server)
{
	struct control_address address;
	int result = control_address_of(server->context->folder, server->control_fd,
					CONTROL_WAKE_NAME, &address);

	if (result < 0)
		return result;
	unlinkat(server->control_fd, CONTROL_WAKE_NAME, 0);
	server->wake_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (server->wake_fd < 0 ||
	    bind(server->wake_fd, (struct sockaddr *)&address.socket, sizeof address.socket) < 0 ||
	    fchmodat(server->control_fd, CONTROL_WAKE_NAME, 0600, 0) < 0 ||
	    listen(server->wake_fd, SOMAXCONN) < 0)
		return -errno;
	return 0;
}

static void unregister(struct control_server *server)
{
	if (server->link)
		unlink(server->link);
	free(server->link);
	server->link = NULL;
}

/* Makes only the wake-up socket. When a client next connects to it, make_ready() finds the control
 * socket dead, and makes a new one. */
static int claim_folder(struct control_server *server)
{
	unregister(server);
	file_close(&server->wake_fd);
	file_close(&server->control_fd);
	server->control_fd = control_folder_claim(server->context->folder_fd);

	int result = server->control_fd < 0 ? server->control_fd : open_wake_socket(server);
	if (result == 0)
		server->link = registry_add(server->context->folder);
	return result;
}

static void *serve_wake_socket(void *argument)
{
	struct control_server *server = argument;
	struct pollfd fds[] = {{.fd = server->context->stop_fd, .events = POLLIN},
			       {.fd = server->wake_fd, .events = POLLIN},
			       {.fd = server->reopen_fd, .events = POLLIN}};

	pthread_setname_np(pthread_self(), "ringprof-ctl");
	while (poll(fds, 3, -1) < 0 || !fds[0].revents) {
		if (fds[2].revents) {
			eventfd_read(server->reopen_fd, &(eventfd_t){0});

			int claimed = claim_folder(server);
			if (claimed < 0)
				log_message(LOG_WARNING, "can't make the control socket again: %s",
					    strerror(-claimed));
			fds[1].fd = server->wake_fd;
			continue;
		}

		int fd = accept4(server->wake_fd, NULL, NULL, SOCK_CLOEXEC);
		int result = fd < 0 ? NNG_ESYSERR + errno : make_ready(server);
		file_close(&fd);
		if (result == 0)
			continue;
		log_message(LOG_WARNING, "can't answer on the control socket: %s",
			    nng_strerror(result));
		poll(fds, 1, RETRY_MS);
	}
	if (server->worker_count)
		nng_close(server->socket);
	for (size_t i = 0; i < server->worker_count; i++)
		pthread_join(server->workers[i], NULL);
	return NULL;
}

struct control_server *control_server_new(const struct control_context *context)
{
	struct control_server *server =
		MEMORY_NEW(control_server, .context = context, .control_fd = -1, .wake_fd = -1,
			   .reopen_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	int result = claim_folder(server);

	if (result == 0)
		result = -pthread_create(&server->thread, NULL, serve_wake_socket, server);
	if (result < 0) {
		log_message(LOG_WARNING,
			    "can't make a socket in %s/" CONTROL_FOLDER_NAME
			    ", so `ringprof status` and the like will not work: %s",
			    context->folder, strerror(-result));
		control_server_free(server);
		return NULL;
	}
	server->thread_started = true;
	return server;
}

void control_server_reopen(struct control_server *server)
{
	if (server)
		eventfd_write(server->reopen_fd, 1);
}

void control_server_free(struct control_server *server)
{
	if (!server)
		return;
	if (server->thread_started)
		pthread_join(server->thread, NULL);
	unregister(server);
	file_close(&server->reopen_fd);
	file_close(&server->wake_fd);
	if (server->control_fd >= 0) {
		unlinkat(server->control_fd, CONTROL_SOCKET_NAME, 0);
		unlinkat(server->control_fd, CONTROL_WAKE_NAME, 0);
		unlinkat(server->context->folder_fd, CONTROL_FOLDER_NAME, AT_REMOVEDIR);
		close(server->control_fd);
	}
	free(server);
}
