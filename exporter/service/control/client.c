#include "exporter/service/control/client.h"
#include "exporter/base/file.h"
#include "exporter/base/memory.h"
#include "exporter/output/formats/json_text.h"
#include "exporter/service/control/address.h"
#include "exporter/service/control/server.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <nng/nng.h>
#include <nng/protocol/reqrep0/req.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#define REDIAL_MIN_MS 5
#define REDIAL_MAX_MS 100
#define CONNECT_TIMEOUT_MS 10000
#define CHECK_EVERY_MS 200
#define MAX_REPLY_BYTES ((size_t)256 << 20)

struct control_client {
	char *folder;
	int control_fd;
	nng_socket socket;
	nng_aio *sending, *receiving;
	int received_fd;
	_Atomic bool connected, hung_up;
	uint64_t sent_ns, due_ns;
};

static void on_received(void *argument)
{
	eventfd_write(((struct control_client *)argument)->received_fd, 1);
}

static void on_sent(void *argument)
{
	struct control_client *client = argument;

	if (nng_aio_result(client->sending) == 0)
		nng_recv_aio(client->socket, client->receiving);
	else
		nng_msg_free(nng_aio_get_msg(client->sending));
}

static void on_pipe(nng_pipe pipe, nng_pipe_ev event, void *argument)
{
	struct control_client *client = argument;

	(void)pipe;
	if (event == NNG_PIPE_EV_ADD_POST)
		client->connected = true;
	else if (client->connected)
		client->hung_up = true;
}

/* Waits until the control socket is ready. This and dial() return 0, or one of nng's errors. */
static int wake_exporter(const struct control_client *client)
{
	struct control_address address;

	if (control_address_of(client->folder, client->control_fd, CONTROL_WAKE_NAME, &address) < 0)
		return NNG_EADDRINVAL;

	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address.socket, sizeof address.socket) < 0)
		return NNG_ESYSERR + errno;
	return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, CONNECT_TIMEOUT_MS)
		       ? 0
		       : NNG_ETIMEDOUT;
}

static int dial(struct control_client *client)
{
	struct control_address address;

	if (control_address_of(client->folder, client->control_fd, CONTROL_SOCKET_NAME, &address) <
	    0)
		return NNG_EADDRINVAL;
	control_prepare_nng();

	int result = wake_exporter(client);
	if (result == 0)
		result = nng_req0_open(&client->socket);
	if (result == 0)
		result = nng_aio_alloc(&client->sending, on_sent, client);
	if (result == 0)
		result = nng_aio_alloc(&client->receiving, on_received, client);
	if (result != 0)
		return result;
	nng_socket_set_ms(client->socket, NNG_OPT_RECONNMINT, REDIAL_MIN_MS);
	nng_socket_set_ms(client->socket, NNG_OPT_RECONNMAXT, REDIAL_MAX_MS);
	/* Turn off nng's resending, which would run a slow command twice. */
	nng_socket_set_ms(client->socket, NNG_OPT_REQ_RESENDTIME, INT32_MAX);
	nng_socket_set_size(client->socket, NNG_OPT_RECVMAXSZ, MAX_REPLY_BYTES);
	nng_pipe_notify(client->socket, NNG_PIPE_EV_ADD_POST, on_pipe, client);
	nng_pipe_notify(client->socket, NNG_PIPE_EV_REM_POST, on_pipe, client);
	return nng_dial(client->socket, address.url, NULL, NNG_FLAG_NONBLOCK);
}

int control_client_new(const char *folder, struct control_client **out, struct error *error)
{
	int fd = control_folder_open(folder);

	if (fd == -ESRCH)
		return error_set(error, fd, "no exporter serves %.300s", folder);
	if (fd < 0)
		return error_set(error, fd, "can't reach the exporter of %.300s: %s%s", folder,
				 strerror(-fd),
				 fd == -EACCES ? "; only the user that runs it can" : "");

	struct control_client *client =
		MEMORY_NEW(control_client, .folder = memory_copy_string(folder), .control_fd = fd);
	client->received_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	int result = client->received_fd < 0 ? NNG_ESYSERR + errno : dial(client);
	if (result != 0) {
		control_client_free(client);
		return error_set(error, -EIO, "can't reach the exporter of %.300s: %s", folder,
				 nng_strerror(result));
	}
	*out = client;
	return 0;
}

void control_client_free(struct control_client *client)
{
	if (!client)
		return;
	nng_close(client->socket);
	nng_aio_free(client->sending);
	nng_aio_free(client->receiving);
	file_close(&client->received_fd);
	close(client->control_fd);
	free(client->folder);
	free(client);
}

int control_client_send(struct control_client *client, json_t *request, int timeout_ms,
			struct error *error)
{
	char *text = json_dumps(request, JSON_COMPACT);
	nng_msg *message;

	json_decref(request);
	if (!text)
		return error_set(error, -EINVAL, "the request holds text that is not UTF-8");
	if (nng_msg_alloc(&message, 0) != 0 || nng_msg_append(message, text, strlen(text)) != 0)
		memory_exhausted();
	free(text);
	client->sent_ns = clock_ns(CLOCK_MONOTONIC);
	client->due_ns = client->sent_ns + (uint64_t)timeout_ms * NS_PER_MS;
	nng_aio_wait(client->sending);
	nng_aio_wait(client->receiving);
	nng_aio_set_msg(client->sending, message);
	nng_send_aio(client->socket, client->sending);
	return 0;
}

/* With no reply yet: fails if the exporter has ended or is overdue, and else returns -EAGAIN. */
static int check_for_timeout(const struct control_client *client, struct error *error)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	AUTO_CLOSE int fd = control_folder_open(client->folder);

	if (fd < 0 || client->hung_up)
		return error_set(error, -ESRCH, "the exporter has ended");
	if (now_ns > client->due_ns ||
	    (!client->connected && now_ns - client->sent_ns > CONNECT_TIMEOUT_MS * NS_PER_MS))
		return error_set(error, -ETIMEDOUT,
				 "the exporter of %.300s does not answer; it may be stopped",
				 client->folder);
	return -EAGAIN;
}

int control_client_receive(struct control_client *client, int wait_ms, json_t **reply,
			   struct error *error)
{
	eventfd_t count;

	poll(&(struct pollfd){.fd = client->received_fd, .events = POLLIN}, 1, wait_ms);
	if (eventfd_read(client->received_fd, &count) < 0)
		return check_for_timeout(client, error);
	if (nng_aio_result(client->receiving) != 0)
		return error_set(error, -ESRCH, "the exporter has ended");

	nng_msg *message = nng_aio_get_msg(client->receiving);
	json_auto_t *parsed = json_loadb(nng_msg_body(message), nng_msg_len(message), 0, NULL);
	nng_msg_free(message);
	if (!json_is_object(parsed))
		return error_set(error, -EPROTO, "the exporter's reply is not a JSON object");
	if (json_object_get(parsed, "error"))
		return error_set(error, -EIO, "%s", json_text_at(parsed, "error"));
	*reply = json_incref(parsed);
	return 0;
}

int control_client_call(struct control_client *client, json_t *request, int timeout_ms,
			json_t **reply, struct error *error)
{
	int result = control_client_send(client, request, timeout_ms, error);

	if (result < 0)
		return result;
	do
		result = control_client_receive(client, CHECK_EVERY_MS, reply, error);
	while (result == -EAGAIN);
	return result;
}
